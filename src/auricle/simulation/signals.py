"""Source signals and their activity labels."""

from collections.abc import Callable

import numpy as np
from scipy import fft

from auricle.arraytypes import BoolArray, FloatArray
from auricle.datasets.corpus import detect_activity
from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE
from auricle.errors import InputError

# Maps a sample count and a generator to a signal.
SignalSampler = Callable[[int, np.random.Generator], FloatArray]
_MAX_ATTEMPTS = 100
_RAMP_SAMPLES = 80  # On each side of a turn's start or end.


def sample_signal(
    sampler: SignalSampler,
    frame_count: int,
    lead_frame_count: int,
    takes_turns: bool,
    rng: np.random.Generator,
) -> tuple[FloatArray, BoolArray]:
    """Sample a signal that is active in at least one frame.

    Args:
        sampler: Generates candidate signals.
        frame_count: Number of labelled frames.
        lead_frame_count: Frames that precede them.
        takes_turns: Whether to mute the signal for about half of the time.
        rng: The random generator.

    Returns:
        The signal including the lead-in, shape (samples,), and its activity, shape (frame_count,).
    """
    sample_count = (lead_frame_count + frame_count) * FRAME_SAMPLES
    for _ in range(_MAX_ATTEMPTS):
        signal = apply_highpass(sampler(sample_count, rng))
        active = detect_activity(signal)
        if takes_turns:
            speaking = np.repeat(rng.random(len(active)) < 0.45, rng.integers(8, 31, len(active)))
            speaking = speaking[: len(active)]
            corners = np.arange(0, sample_count, FRAME_SAMPLES)[:, None] + [
                _RAMP_SAMPLES,
                FRAME_SAMPLES - _RAMP_SAMPLES,
            ]
            signal *= np.interp(np.arange(sample_count), corners.ravel(), np.repeat(speaking, 2))
            active &= speaking
        if active[lead_frame_count:].any():
            return signal, active[lead_frame_count:]
    raise InputError("the recordings are almost entirely silent; use a directory of speech")


def apply_highpass(signal: FloatArray) -> FloatArray:
    """High-pass `signal` (samples,) from 40 to 80 Hz, because image sources sum without bound at 0 Hz."""
    size = fft.next_fast_len(len(signal) + 800, real=True)
    gains = np.clip(fft.rfftfreq(size, 1 / SAMPLE_RATE) / 40 - 1, 0, 1).astype(np.float32)
    return fft.irfft(fft.rfft(signal, size) * gains, size)[: len(signal)]
