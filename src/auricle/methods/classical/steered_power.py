"""The textbook SRP-PHAT map, without the weighting that locating adds."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.geometry.array import Array

_MAX_TABLE_ENTRIES = 20_000_000


class SteeredPowerMap:
    """Computes the mean over steps and bins of |a^H x|^2 / microphones^2, with unit magnitudes in a and x.

    For Ambisonics, whose cues are levels, a and x are normalized as vectors instead.

    Args:
        array: The microphones.
        frequencies_hz: Of the bins.
        directions: Unit vectors, shape (directions, 3).
    """

    def __init__(self, array: Array, frequencies_hz: FloatArray, directions: FloatArray) -> None:
        self._is_ambisonic = array.is_ambisonic
        self._beams = self._normalize(array.response(frequencies_hz, directions))
        self._pairs = np.triu_indices(array.microphone_count, 0 if array.is_ambisonic else 1)
        self._table = None
        if 2 * len(self._pairs[0]) * len(frequencies_hz) * len(directions) <= _MAX_TABLE_ENTRIES:
            first, second = self._pairs
            products = (
                self._beams[:, first] * self._beams[:, second].conj() * (1 + (first != second))[:, None]
            )
            self._table = np.stack([products.real, products.imag], 2, dtype=np.float32).reshape(
                -1, len(directions)
            )

    def compute(self, spectra: ComplexArray, frame_count: int) -> FloatArray:
        """Return shape (`frame_count`, directions) for `spectra` (bins, microphones, steps)."""
        bin_count, microphone_count, step_count = spectra.shape
        phases = self._normalize(spectra)
        scale = frame_count / (bin_count * step_count)
        if self._table is None:
            power = np.zeros((step_count, self._beams.shape[2]), np.float32)
            for bin_phases, beams in zip(phases, self._beams):
                power += np.square(np.abs(bin_phases.T.conj() @ beams))
            return scale * power.reshape(frame_count, -1, power.shape[1]).sum(axis=1)
        frames = phases.reshape(bin_count, microphone_count, frame_count, -1).transpose(2, 0, 1, 3)
        first, second = self._pairs
        covariances = np.ascontiguousarray(np.vecdot(frames[:, :, second], frames[:, :, first]))
        power = covariances.view(np.float32).reshape(frame_count, -1) @ self._table
        if not self._is_ambisonic:  # The diagonal does not depend on the direction.
            power += np.vecdot(frames, frames).real.sum(axis=(1, 2))[:, None] / microphone_count
        return scale * power

    def _normalize(self, vectors: ComplexArray) -> ComplexArray:
        """Return `vectors` (bins, microphones, n) with unit length."""
        magnitudes = np.abs(vectors)
        if self._is_ambisonic:
            return vectors * (1 / (np.linalg.norm(magnitudes, axis=1, keepdims=True) + 1e-30))
        return vectors * (vectors.shape[1] ** -0.5 / (magnitudes + 1e-30))
