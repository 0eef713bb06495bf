"""Synthetic non-speech sounds: noises, beeps, sweeps and clicks."""

import numpy as np
from scipy import fft

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import SAMPLE_RATE


def synthesize_sound(sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return a random sound, shape (sample_count,), at 16 kHz and an arbitrary level."""
    times = np.arange(sample_count) / SAMPLE_RATE
    cycle = (times * rng.uniform(0.7, 4) + rng.random()) % 1
    sound = _synthesize_noise(sample_count, rng) if rng.random() < 0.65 else _synthesize_tone(cycle, rng)
    gated = np.clip(100 * np.minimum(cycle, rng.uniform(0.3, 0.8) - cycle), 0, 1)
    decaying = np.exp(-np.minimum(cycle * 8 * 100 ** rng.random(), 30))
    step_length = int(rng.integers(300, 3000))
    fluctuating = np.repeat(10 ** (rng.uniform(-25, 0, sample_count // step_length + 1) / 20), step_length)[
        :sample_count
    ]
    envelope = (1, 1, gated, decaying, fluctuating, fluctuating)[rng.integers(6)]
    return (sound * envelope).astype(np.float32)


def _synthesize_noise(sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return white to brown noise, band-limited with probability 0.5."""
    frequencies_hz = fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)
    gains = np.maximum(frequencies_hz, 100) ** -rng.choice([0, 0, 0.5, 1])
    if rng.random() < 0.5:
        low_hz = rng.uniform(100, 3000)
        gains *= (frequencies_hz > low_hz) & (frequencies_hz < low_hz + rng.uniform(500, 5000))
    return fft.irfft(fft.rfft(rng.standard_normal(sample_count)) * gains, sample_count)


def _synthesize_tone(cycle: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return a constant or swept tone, with or without harmonics."""
    pitch_hz = 250 * 2 ** np.minimum(rng.uniform(0, 4) + rng.choice([0, 0, 0.5, 4]) * cycle, 4.9)
    phase = 2 * np.pi * np.cumsum(pitch_hz) / SAMPLE_RATE
    overtones = np.arange(1, rng.choice([2, 4, 8]))[:, None]
    return (np.sin(overtones * phase) * (overtones * pitch_hz < 7800) / overtones).sum(axis=0)
