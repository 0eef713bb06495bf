"""Whole-recording level statistics: silence, clipping and duplicated channels."""

from collections.abc import Iterator

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.diagnostics.channel_monitor import DEAD_POWER_RATIO
from auricle.diagnostics.findings import Finding, format_channel_subject
from auricle.diagnostics.gain_equalizer import compute_relative_levels_db
from auricle.dsp.framing import check_finite

_MAX_CLIPPED_FRACTION = 1e-4
_MIN_CLIPPED_COUNT = 8
_MAX_GAIN_ERROR_DB = 5
_MIN_CLIPPING_LEVEL = 0.003
_DUPLICATE_RESIDUAL = 1e-6  # Maximum fraction of a channel's power that its duplicate leaves unexplained.


class LevelStatistics:
    """Accumulates peak levels and cross products.

    Args:
        channel_count: Channels in the stream.
        channels: The zero-based channels to analyze, in ascending order.
    """

    def __init__(self, channel_count: int, channels: IntArray) -> None:
        self.channel_count = channel_count
        self.channels = channels
        count = len(channels)
        self._products = np.zeros((count, count))
        self._sample_count = 0
        self._peaks = np.zeros(count)
        self._clipped_counts = np.zeros(count, int)

    def add(self, block: FloatArray) -> None:
        """Accumulate a block, shape (samples, channel_count)."""
        block = block[:, self.channels]
        check_finite(block, self.channels)
        differences = np.diff(block, axis=0).astype(float)
        magnitudes = np.abs(block)
        peaks = np.maximum(self._peaks, magnitudes.max(axis=0))
        self._clipped_counts *= self._peaks >= 0.999 * peaks
        self._clipped_counts += ((magnitudes[1:] >= 0.999 * peaks) & (differences == 0)).sum(axis=0)
        self._products += differences.T @ differences
        self._peaks = peaks
        self._sample_count = self._sample_count + len(block)

    @property
    def active_channels(self) -> IntArray:
        """The zero-based channels that are not dead."""
        power = np.diag(self._products)
        return self.channels[power > DEAD_POWER_RATIO * np.median(power[power > 0] if power.any() else 1)]

    def find_clipping(self, channel_indices: IntArray) -> Iterator[Finding]:
        """Yield a finding if any of `channel_indices` is clipped."""
        is_clipped = self._clipped_counts > max(
            _MAX_CLIPPED_FRACTION * self._sample_count, _MIN_CLIPPED_COUNT
        )
        is_clipped &= (self._peaks > _MIN_CLIPPING_LEVEL) & np.isin(self.channels, channel_indices)
        if channel_numbers := tuple((self.channels[is_clipped] + 1).tolist()):
            percentage = 100 * self._clipped_counts[is_clipped].max() / self._sample_count
            message = (
                f"{format_channel_subject(channel_numbers)} clipped, in up to {percentage:.2g}% of the "
                "samples; lower the gain"
            )
            yield Finding("clipped", channel_numbers, message)

    def find_gain_errors(self, channel_indices: IntArray) -> Iterator[Finding]:
        """Yield a note for each of `channel_indices` whose level is far from the others'."""
        levels_db = compute_relative_levels_db(
            np.diag(self._products)[np.searchsorted(self.channels, channel_indices)]
        )
        for channel_index, level_db in zip(channel_indices.tolist(), levels_db):
            if abs(level_db) > _MAX_GAIN_ERROR_DB:
                side = "above" if level_db > 0 else "below"
                message = (
                    f"channel {channel_index + 1} is {abs(level_db):.0f} dB {side} the median level; "
                    "locating corrects that, but check its gain"
                )
                yield Finding("gain", (channel_index + 1,), message, is_fault=False)

    def find_duplicates(self, channel_indices: IntArray) -> list[tuple[int, ...]]:
        """Return the groups of `channel_indices` whose signals differ only in gain."""
        indices = np.searchsorted(self.channels, channel_indices)
        products = self._products[np.ix_(indices, indices)]
        is_duplicate = products**2 > (1 - _DUPLICATE_RESIDUAL) * np.outer(
            np.diag(products), np.diag(products)
        )
        return sorted({tuple(channel_indices[row].tolist()) for row in is_duplicate if row.sum() > 1})
