"""Validation of sample arrays that callers pass in."""

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import SampleArray
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.loading import match_channel_count


def convert_samples(audio: ArrayLike) -> SampleArray:
    """Return `audio` as a two-dimensional real array. Raise InputError if it is not one."""
    try:
        samples = np.asarray(audio)
    except ValueError:
        raise InputError("the channels differ in length; make them equal") from None
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise InputError(
            f"audio must be a real array of shape (samples, channels), got {samples.dtype} with shape "
            f"{samples.shape}"
        )
    return samples[:, None] if samples.ndim == 1 else samples


def is_channels_first(samples: SampleArray, array: Array) -> bool:
    """Return whether `samples` is (channels, samples). If `array` does not decide, channels are fewer."""
    rows_fit, columns_fit = (array.for_channel_count(size) is not None for size in samples.shape)
    return rows_fit if rows_fit != columns_fit else 0 < samples.shape[0] < samples.shape[1]


class BlockLayout:
    """The orientation and channel count of a stream from `array`, which its first block sets.

    Attributes:
        channel_count: 0 before the first block.
    """

    def __init__(self, array: Array) -> None:
        self._array = array
        self.channel_count = 0
        self._is_channels_first = False

    def convert_block(self, block: ArrayLike) -> SampleArray:
        """Return `block` with shape (samples, channels). Raise InputError if it does not fit the stream."""
        samples = convert_samples(block)
        if not samples.size:
            return samples
        if not self.channel_count:
            self._is_channels_first = is_channels_first(samples, self._array)
            channel_count = samples.shape[0 if self._is_channels_first else 1]
            match_channel_count(self._array, channel_count)
            self.channel_count = channel_count
        samples = samples.T if self._is_channels_first else samples
        if samples.shape[1] != self.channel_count:
            raise InputError(
                f"block has {samples.shape[1]} channels, but the stream began with {self.channel_count}"
            )
        return samples
