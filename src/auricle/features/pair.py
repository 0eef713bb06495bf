"""Features for a microphone pair."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal, Self, override

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.features.base import SpectralExtractor
from auricle.geometry.array import MAX_APERTURE_M, Array, compute_pairwise_distances
from auricle.geometry.directions import from_angles
from auricle.geometry.steering import OpenSteering
from auricle.schema import key

SPEED_OF_SOUND = 343.0
_SPACING_TOLERANCE = 0.05
_MAX_HUM_HZ = 150
_MIN_STANDARD_SCORE = 4  # Of the GCC-PHAT peak, relative to independent noise.
_TONE_BIN_COUNT = 5
_TONE_POWER_FRACTION = 0.99


@dataclass(frozen=True)
class PairExtractor(SpectralExtractor):
    """The spectra of two microphones. In the network's frame they lie on -x and +x, and sources on +y."""

    bins: ClassVar = range(1, 257)
    heat_map_directions: ClassVar = from_angles(np.linspace(0, 180, 61))
    heat_map_width_deg: ClassVar = 5.0
    kind: Literal["pair"] = "pair"
    spacing_m: float = key(0.08, 0.001, 4 * MAX_APERTURE_M)  # The equivalent spacing at 343 m/s.

    def __str__(self) -> str:
        return f"two microphones {100 * self.spacing_m:.3g} cm apart in the open"

    @override
    def adapt_to(self, array: Array) -> Self:
        if array.microphone_count == 2 and isinstance(array.steering, OpenSteering):
            return replace(
                self, spacing_m=round(self.spacing_m * float(self._compute_spacing_ratios(array)[0, 1]), 5)
            )
        return self

    @override
    def select_microphones(self, array: Array) -> IntArray | None:
        """Return the pair with a matching spacing that is nearest to the array's center, or None."""
        if not isinstance(array.steering, OpenSteering):
            return None
        spacing_error = np.abs(self._compute_spacing_ratios(array) - 1)
        pairs = np.argwhere(np.triu(spacing_error <= _SPACING_TOLERANCE, 1))
        if not len(pairs):
            return None
        center_distance = np.linalg.norm(
            array.positions[pairs].mean(axis=1) - array.positions.mean(axis=0), axis=1
        )
        return pairs[np.argmin((center_distance + spacing_error[tuple(pairs.T)]).round(4))]

    @override
    def encode_targets(self, array: Array, directions: FloatArray) -> FloatArray:
        axial = np.clip(directions @ _get_axis(array) * self._compute_spacing_ratios(array)[0, 1], -1, 1)
        vectors = np.stack([axial, np.sqrt(1 - axial**2), np.zeros_like(axial)], axis=-1)
        return vectors * directions.any(axis=-1, keepdims=True)

    @override
    def decode_directions(self, array: Array, vectors: FloatArray) -> FloatArray:
        axial = np.clip(normalize(vectors)[..., :1] / self._compute_spacing_ratios(array)[0, 1], -1, 1)
        return array.coverage.fold(axial * _get_axis(array))

    @override
    def compute_gate(self, features: FloatArray, directions: FloatArray) -> FloatArray:
        """Return 0 for a pure tone, or for noise with only hum in common, and 1 otherwise.

        For both, the networks are confident and wrong.
        """
        power = np.sort(np.einsum("sbmr,sbmr->b", features, features))
        is_tone = power[-_TONE_BIN_COUNT:].sum() >= _TONE_POWER_FRACTION * power.sum()
        is_above_hum = self.frequencies_hz > _MAX_HUM_HZ
        spectra = np.ascontiguousarray(features[:, is_above_hum]).view(np.complex64)[..., 0]
        cross = spectra[..., 0] * spectra[..., 1].conj()
        phases = cross / (np.abs(cross) + 1e-30)
        delays_s = np.linspace(-1.5, 1.5, 25) * self.spacing_m / SPEED_OF_SOUND
        correlations = phases.sum(axis=0) @ np.exp(
            2j * np.pi * np.outer(self.frequencies_hz[is_above_hum], delays_s)
        )
        is_coherent = correlations.real.max() > _MIN_STANDARD_SCORE * np.sqrt(np.count_nonzero(cross) / 2)
        return np.full(directions.shape[:-1], is_coherent and not is_tone, float)

    @override
    def augment_rotation(
        self, features: FloatArray, targets: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Swap the two microphones with probability 0.5."""
        return (features[:, :, ::-1], targets * [-1, 1, 1]) if rng.random() < 0.5 else (features, targets)

    def _compute_spacing_ratios(self, array: Array) -> FloatArray:
        """Return each pair's maximum delay relative to the network's, shape (microphones, microphones)."""
        return (
            compute_pairwise_distances(array.positions)
            / array.speed_of_sound
            / (self.spacing_m / SPEED_OF_SOUND)
        )


def _get_axis(pair: Array) -> FloatArray:
    return normalize(pair.positions[1] - pair.positions[0])
