"""Synthesis of isotropic sound fields, for diffuse noise and late reverberation."""

from functools import lru_cache

import numpy as np
from scipy import fft

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import apply_diagonal_loading
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.encoding import compute_diffuse_covariance

HOP = 256
FREQUENCIES_HZ = fft.rfftfreq(2 * HOP, 1 / SAMPLE_RATE)
_WINDOW = np.sin(np.pi * (np.arange(2 * HOP) + 0.5) / (2 * HOP)).astype(np.float32)


def count_blocks(sample_count: int) -> int:
    """Return the block count for `sample_count` samples. Block b is centered on sample b * HOP."""
    return -(-sample_count // HOP) + 1


def sample_white_blocks(channel_count: int, sample_count: int, rng: np.random.Generator) -> ComplexArray:
    """Return spectra (bins, channels, blocks) that synthesize to white Gaussian noise of unit power."""
    values = rng.random((HOP + 1, channel_count, 2 * count_blocks(sample_count)), np.float32)
    values -= 0.5
    values *= 6**0.5
    return values.view(np.complex64)


def analyze_blocks(signal: FloatArray) -> ComplexArray:
    """Transform `signal` (channels, samples) to spectra (bins, channels, blocks)."""
    blocks = count_blocks(signal.shape[1])
    padded = np.pad(signal, ((0, 0), (HOP, blocks * HOP - signal.shape[1]))).reshape(len(signal), -1, HOP)
    spectra = fft.rfft(np.concatenate([padded[:, :-1], padded[:, 1:]], axis=2) * _WINDOW, norm="ortho")
    return np.ascontiguousarray(spectra.transpose(2, 0, 1))


def synthesize_blocks(spectra: ComplexArray, sample_count: int) -> FloatArray:
    """Invert `analyze_blocks` by overlap-add, to shape (channels, sample_count)."""
    blocks = fft.irfft(spectra.transpose(1, 2, 0), norm="ortho") * _WINDOW
    return (blocks[:, :-1, HOP:] + blocks[:, 1:, :HOP]).reshape(len(blocks), -1)[:, :sample_count]


def apply_diffuse_mixing(array: Array, spectra: ComplexArray) -> ComplexArray:
    """Mix independent `spectra` (bins, microphones, blocks) to the diffuse-field covariance of `array`."""
    return _compute_mixing_matrices(array) @ spectra


@lru_cache(maxsize=4)
def _compute_mixing_matrices(array: Array) -> ComplexArray:
    return np.linalg.cholesky(apply_diagonal_loading(compute_diffuse_covariance(array, FREQUENCIES_HZ), 2e-5))
