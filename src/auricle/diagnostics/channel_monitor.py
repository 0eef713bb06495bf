"""Online detection of dead, duplicated and shifted channels."""

import warnings

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray, SampleArray
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.errors import AuricleWarning, format_list
from auricle.geometry.array import Array

# Power relative to the median channel, with hysteresis.
DEAD_POWER_RATIO = 1e-5
_RECOVERED_POWER_RATIO = 1e-3
_IDENTICAL_POWER_RATIO = 1e-6
_TIME_CONSTANT_S = 0.5
_MIN_SAMPLE_COUNT = 256


class ChannelMonitor:
    """Tracks which microphones are live, and whether the stream is usable for localization.

    Args:
        array: The microphones.
        channel_count: Channels in the stream, including spare ones.
    """

    def __init__(self, array: Array, channel_count: int) -> None:
        self._array = array
        self._channel_count = channel_count
        self._energy = np.zeros(array.microphone_count)
        self._nonzero_sample_count = 0
        self._channels_differ = False
        self._spares = sorted(set(range(channel_count)) - set(array.channel_indices.tolist()))
        self._quiet_spares = self._spares
        self.live: BoolArray = np.ones(array.microphone_count, bool)
        self.fault: str | None = None  # Why the latest batch is unusable.
        self.was_usable = False

    def update_spares(self, block: SampleArray) -> None:
        """Record which spare channels carry a signal in `block`, shape (samples, channel_count)."""
        if not self.was_usable:
            self._quiet_spares = [
                spare for spare in self._quiet_spares if (block[:, spare] == block[:1, spare]).all()
            ]

    def update(self, batch: FloatArray) -> None:
        """Update `live` and `fault` from a DC-free `batch`, shape (microphones, samples)."""
        energy = np.vecdot(batch, batch)
        if not energy.any():
            return
        self._energy = self._energy * np.exp(-batch.shape[1] / SAMPLE_RATE / _TIME_CONSTANT_S) + energy
        if not self._channels_differ:
            difference = batch[1:] - batch[0]
            self._channels_differ = bool(
                np.vecdot(difference, difference).max() > _IDENTICAL_POWER_RATIO * energy.max()
            )
        # An onset reaches the microphones at different times.
        if self._nonzero_sample_count < _MIN_SAMPLE_COUNT:
            self._nonzero_sample_count += int(np.count_nonzero(batch[energy.argmax()]))
        if self._nonzero_sample_count < _MIN_SAMPLE_COUNT:
            return
        if not energy.all() and np.count_nonzero(batch[energy.argmax()]) > batch.shape[1] / 2:
            self._energy[energy == 0] = 0  # Digital silence next to a signal is conclusive.
        typical = np.sort(self._energy[self._energy > 0])
        live = self._energy > typical[len(typical) // 2] * np.where(
            self.live, DEAD_POWER_RATIO, _RECOVERED_POWER_RATIO
        )
        if self._array.is_ambisonic:  # A harmonic is silent for a source in one of its nulls.
            live[1:] = live[0]
        if self.was_usable and (live == self.live).all():
            return
        newly_dead = self.live & ~live
        self.live = live
        self.fault = self._find_fault()
        if newly_dead.any() and (self.was_usable or not self.fault):
            warnings.warn(self.fault or self._describe_dropped(newly_dead), AuricleWarning, stacklevel=2)
        self.was_usable |= not self.fault

    def get_fatal_error(self) -> str | None:
        """Return why no part of the stream has been usable, or None."""
        if self.was_usable or self.fault or self._nonzero_sample_count:
            return None if self.was_usable else self.fault
        return (
            f"{self._describe_silent(self.live)}; check that the device records its raw microphones and is "
            "not muted"
        )

    def _find_fault(self) -> str | None:
        dead = ~self.live
        if self._array.is_ambisonic and dead[0]:
            return f"the W channel is silent, so this is not {self._array.name}; check the channel order"
        if not self._channels_differ:
            return "the channels are identical, as if mono were copied to each; record the raw microphones"
        if dead.sum() > 1 and not self.was_usable and self._spares_have_shifted():
            return (
                f"{self._describe_silent(dead)}, which does not match {self._array.name}, "
                "whose spare channels are "
                f"{format_list(np.add(self._spares, 1))}: the order has shifted, so record again or list "
                'the "channels" in an array file'
            )
        if self.live.sum() < 2:
            return f"{self._describe_silent(dead)}, which leaves fewer than two microphones; check the device"
        return None

    def _spares_have_shifted(self) -> bool:
        """Return whether the silent channels are a cyclic shift of the spare channels."""
        silent = {*self._array.channel_indices[~self.live].tolist(), *self._quiet_spares}
        return len(silent) == len(self._spares) and any(
            silent == {(spare + shift) % self._channel_count for spare in self._spares}
            for shift in range(1, self._channel_count)
        )

    def _describe_dropped(self, newly_dead: BoolArray) -> str:
        remaining = self._array.subset(np.flatnonzero(self.live)).coverage
        limit = (
            "" if remaining.kind == self._array.coverage.kind else f"; the rest give {remaining.describe()}"
        )
        return f"{self._describe_silent(newly_dead)} and left out{limit}"

    def _describe_silent(self, mask: BoolArray) -> str:
        channel_numbers = np.sort(self._array.channel_indices[mask]) + 1
        return (
            f"channel {channel_numbers[0]} is silent"
            if len(channel_numbers) == 1
            else f"channels {format_list(channel_numbers)} are silent"
        )
