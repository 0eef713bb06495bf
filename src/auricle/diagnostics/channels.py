"""Detection of faulty channels, independent of the geometry. Indices are zero-based until reported."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from auricle.arraytypes import IntArray
from auricle.calibration.fit import compute_neighbor_mask
from auricle.calibration.statistics import ChannelStatistics
from auricle.diagnostics.findings import Finding, FindingKind, format_channel_subject, format_remedy
from auricle.diagnostics.levels import LevelStatistics
from auricle.geometry.array import Array
from auricle.geometry.loading import match_channel_count
from auricle.geometry.steering import OpenSteering

_MIN_RELATIVE_COHERENCE = 0.3  # Relative to the typical coherence between neighbors.
_PROBLEMS: dict[FindingKind, str] = {
    "dead": "dead (silent); check the wiring, the mixer and the firmware",
    "duplicated": "duplicates of each other; record the raw microphones",
    "playback": (
        "uncorrelated with the microphones, as playback, processed or broken channels are; list only "
        'microphones under "channels" in the array file'
    ),
}


class ChannelCorrector:
    """Corrects the channel map and polarity of `array`, which becomes None if too few microphones remain.

    Args:
        array: The array as the user described it.
        levels: Statistics of all channels that may be microphones.
        collect_statistics: Measures the recording on the given channel indices.
    """

    def __init__(
        self,
        array: Array,
        levels: LevelStatistics,
        collect_statistics: Callable[[IntArray], ChannelStatistics],
    ) -> None:
        self.array: Array | None = array
        self._levels = levels
        active = levels.active_channels
        if array.is_ambisonic:  # A harmonic can be silent or a duplicate for some source directions.
            active = levels.channels if array.channel_indices[0] in active else active[:0]
        self._silent = np.setdiff1d(levels.channels, active)
        self._duplicates = [] if array.is_ambisonic else levels.find_duplicates(active)
        self._distinct = np.setdiff1d(
            active, [channel for group in self._duplicates for channel in group[1:]]
        )
        self._statistics = (
            collect_statistics(self._distinct) if len(self._distinct) > 1 and not array.is_ambisonic else None
        )
        self._playback = np.setdiff1d(
            self._find_uncorrelated_channels(),
            array.channel_indices[~compute_neighbor_mask(array).any(axis=1)],
        )

    def correct(self) -> Iterator[Finding]:
        """Apply the corrections to `array`, and yield a finding for each."""
        assert self.array
        yield from self._correct_selection(self.array)
        if self.array:
            yield from self._levels.find_clipping(self.array.channel_indices)
            if isinstance(self.array.steering, OpenSteering):
                yield from self._levels.find_gain_errors(self.array.channel_indices)
            yield from self._correct_polarity(self.array)

    def _find_uncorrelated_channels(self) -> IntArray:
        """Return the channels whose low band is incoherent with all others, while the rest are coherent."""
        if not self._statistics:
            return self._distinct[:0]
        max_coherence = np.abs(self._statistics.low_band_coherence).max(axis=1)
        typical = np.percentile(max_coherence, 75)
        return self._distinct[
            (max_coherence < _MIN_RELATIVE_COHERENCE * typical)
            & (typical > 2 * self._statistics.chance_coherence)
        ]

    def _correct_selection(self, array: Array) -> Iterator[Finding]:
        channel_count = self._levels.channel_count
        used = array.channel_indices
        good = np.setdiff1d(self._distinct, self._playback)
        faults: list[tuple[FindingKind, IntArray]] = [("dead", np.intersect1d(self._silent, used))]
        faults += [
            ("duplicated", np.array(group)) for group in self._duplicates if np.isin(group, used).any()
        ]
        for kind, channels in [*faults, ("playback", np.intersect1d(self._playback, used))]:
            if channel_numbers := tuple((channels + 1).tolist()):
                yield Finding(
                    kind, channel_numbers, f"{format_channel_subject(channel_numbers)} {_PROBLEMS[kind]}"
                )

        is_usable = np.isin(used, good)
        if len(good) == len(used) and not (is_usable.all() and array.for_channel_count(channel_count)):
            # The sequence is cyclic and starts after the largest gap.
            first = np.argmax(np.diff(good, prepend=good[-1] - channel_count))
            channel_numbers = tuple((np.roll(good, -first) + 1).tolist())
            self.array = replace(array, channels=channel_numbers, channel_count=channel_count, inverted=())
            yield Finding(
                "order",
                channel_numbers,
                f"only some channels are microphones; {format_remedy('channels', channel_numbers)}",
            )
            return
        # The original of two duplicates is unknown, so drop both unless too few channels would remain.
        is_unambiguous = is_usable & ~np.isin(
            used, [channel for group in self._duplicates for channel in group]
        )
        array = match_channel_count(array, channel_count)
        is_usable = is_unambiguous if is_unambiguous.sum() >= 3 else is_usable
        self.array = array.subset(np.flatnonzero(is_usable)) if is_usable.sum() >= 2 else None

    def _correct_polarity(self, array: Array) -> Iterator[Finding]:
        if not self._statistics:
            return
        indices = np.searchsorted(self._distinct, array.channel_indices)
        is_inverted = self._statistics.find_inverted(indices, compute_neighbor_mask(array), array.signs)
        if channel_numbers := tuple(sorted((array.channel_indices[is_inverted] + 1).tolist())):
            self.array = replace(array, inverted=tuple(sorted({*array.inverted} ^ {*channel_numbers})))
            remedy = f"rewire, or {format_remedy('inverted', self.array.inverted)}"
            yield Finding(
                "polarity",
                channel_numbers,
                f"{format_channel_subject(channel_numbers)} of inverted polarity; {remedy}",
            )
