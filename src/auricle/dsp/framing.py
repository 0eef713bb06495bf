"""Conversion of blocks of any length and sample rate to fixed batches of frames at 16 kHz."""

import numpy as np
import soxr

from auricle.arraytypes import FloatArray, IntArray, SampleArray
from auricle.dsp.timebase import FRAME_SAMPLES, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, SAMPLE_RATE, count_frames
from auricle.errors import InputError

_MAX_SAMPLE_MAGNITUDE = 1e12
_FADE_OUT = np.hanning(2 * 96)[96:].astype(np.float32)


def check_sample_rate(sample_rate: float) -> None:
    """Raise InputError unless `sample_rate`, in Hz, is supported."""
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise InputError(
            f"the sample rate is {sample_rate:g} Hz; resample to {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        )


def check_finite(samples: SampleArray, channel_indices: IntArray) -> None:
    """Raise InputError if a sample is NaN, infinite or implausibly large.

    Args:
        samples: Shape (samples, channels).
        channel_indices: The zero-based stream channel of each column, for the message.
    """
    if not -_MAX_SAMPLE_MAGNITUDE < float(samples.min()) <= float(samples.max()) < _MAX_SAMPLE_MAGNITUDE:
        channel = (
            channel_indices[(~(np.abs(samples, dtype=float) < _MAX_SAMPLE_MAGNITUDE)).any(axis=0).argmax()]
            + 1
        )
        raise InputError(
            f"channel {channel} holds NaN, infinite or out-of-range samples (limit "
            f"{_MAX_SAMPLE_MAGNITUDE:g}); repair them"
        )


class FrameBatcher:
    """Differences, resamples and batches a stream. The batches do not depend on the block boundaries.

    Differencing removes DC exactly and reduces spectral leakage from low frequencies. It applies the same
    filter to every channel, so directions are unchanged.

    Args:
        sample_rate: Input rate in Hz.
        channel_count: Number of channels.
        batch_frame_count: Frames of 0.1 s per batch.
    """

    def __init__(self, sample_rate: float, channel_count: int, batch_frame_count: int) -> None:
        self._sample_rate = sample_rate
        self._batch_size = batch_frame_count * FRAME_SAMPLES
        self._resampler = (
            None
            if sample_rate == SAMPLE_RATE
            else soxr.ResampleStream(sample_rate, SAMPLE_RATE, channel_count)
        )
        self._previous_sample: FloatArray | None = None
        self._buffer = np.zeros((channel_count, self._batch_size), np.float32)
        self._buffered_count = 0
        self._emitted_frame_count = 0
        self._input_sample_count = 0

    @property
    def duration_s(self) -> float:
        """Duration of the input so far, in seconds."""
        return self._input_sample_count / self._sample_rate

    def push(self, block: FloatArray) -> list[FloatArray]:
        """Consume a block (samples, channels) and return the completed batches, each (channels, samples)."""
        if not len(block):
            return []
        self._input_sample_count += len(block)
        differences = np.empty(block.shape, np.float32)
        np.subtract(block[1:], block[:-1], out=differences[1:])
        differences[0] = 0 if self._previous_sample is None else block[0] - self._previous_sample
        self._previous_sample = block[-1].copy()
        return self._append(self._resampler.resample_chunk(differences) if self._resampler else differences)

    def flush(self) -> list[FloatArray]:
        """Return the remaining batches. The last one may be short or empty."""
        empty = np.zeros((0, len(self._buffer)), np.float32)
        batches = self._append(self._resampler.resample_chunk(empty, last=True) if self._resampler else empty)
        remainder = self._buffer[
            :, : max(count_frames(self.duration_s) - self._emitted_frame_count, 0) * FRAME_SAMPLES
        ]
        # An abrupt end would be located as a click at broadside.
        if len(_FADE_OUT) <= self._buffered_count < remainder.shape[1]:
            remainder[:, self._buffered_count - len(_FADE_OUT) : self._buffered_count] *= _FADE_OUT
        return [*batches, remainder]

    def _append(self, samples: FloatArray) -> list[FloatArray]:
        batches = []
        while len(samples):
            chunk = samples[: self._batch_size - self._buffered_count]
            samples = samples[self._batch_size - self._buffered_count :]
            self._buffer[:, self._buffered_count : self._buffered_count + len(chunk)] = chunk.T
            self._buffered_count += len(chunk)
            if self._buffered_count == self._batch_size:
                batches.append(self._buffer)
                self._emitted_frame_count += self._batch_size // FRAME_SAMPLES
                self._buffer = np.zeros_like(self._buffer)
                self._buffered_count = 0
        return batches
