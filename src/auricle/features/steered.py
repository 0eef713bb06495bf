"""Pinna's array-independent features: one vector per time-frequency patch, and the steering vectors."""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.stft import Stft
from auricle.features.bands import BAND_EDGES, BIN_HZ, STEP_SAMPLES
from auricle.features.base import Band, FeatureExtractor
from auricle.features.mesh import Mesh, select_mesh
from auricle.geometry.array import Array
from auricle.geometry.encoding import compute_diffuse_covariance, compute_whitening_matrix
from auricle.geometry.grid import compute_measured_mask, find_nearest_neighbors


@dataclass(frozen=True)
class SteeredExtractor(FeatureExtractor):
    """Features per patch, which is one band of one step, whitened against diffuse noise.

    Channel 0 is the residual amplitude after the dominant wave is removed. The other channels are that wave
    at each microphone. Directions are in the frame of `Coverage.axes`.
    """

    hop: ClassVar = STEP_SAMPLES
    runner: ClassVar = "pinna"
    detects_speech: ClassVar[bool] = True
    kind: Literal["steered-2"] = "steered-2"

    def __str__(self) -> str:
        return "any array"

    @property
    @override
    def frequencies_hz(self) -> FloatArray:
        return (BAND_EDGES[:-1] + BAND_EDGES[1:] - 1) / 2 * BIN_HZ

    @override
    def select_microphones(self, array: Array) -> IntArray:
        return np.arange(array.microphone_count)

    def create_stft(self, array: Array) -> Stft:
        """Return the STFT whose output `compute_tf_patches` takes."""
        return Stft(2 * self.hop, self.hop, array.microphone_count)

    @override
    def compute_features(self, array: Array, samples: FloatArray, band_hz: Band = (0, np.inf)) -> FloatArray:
        return self.compute_tf_patches(array, self.create_stft(array).push(samples), band_hz)

    def compute_tf_patches(self, array: Array, spectra: ComplexArray, band_hz: Band) -> FloatArray:
        """Compute features from spectra.

        Args:
            array: The microphones.
            spectra: Shape (microphones, steps, bins).
            band_hz: Features outside this band are zero.

        Returns:
            Shape (steps, bands, 1 + microphones, 2).
        """
        from auricle.features.patches import compute_patches  # Numba is slow to import.

        return compute_patches(spectra, get_planar_whitening(self, array, band_hz))

    @override
    def select_mesh(self, array: Array) -> Mesh:
        return select_mesh(array)

    @override
    def compute_constants(self, array: Array) -> dict[str, FloatArray]:
        return _compute_constants(self, array)

    @override
    def encode_targets(self, array: Array, directions: FloatArray) -> FloatArray:
        folded = array.coverage.fold(directions) @ array.coverage.axes.T
        return folded * directions.any(axis=-1, keepdims=True)


@dataclass(frozen=True)
class SteeredExtractorV1(SteeredExtractor):
    """The same features, under the name that marks a model of the first Pinna architecture."""

    detects_speech: ClassVar[bool] = False
    kind: Literal["steered"] = "steered"  # type: ignore[assignment]


@lru_cache(4)
def get_planar_whitening(extractor: SteeredExtractor, array: Array, band_hz: Band) -> FloatArray:
    """Return the whitening of `array` for `auricle.features.patches`. It is zero outside `band_hz`."""
    from auricle.features.patches import to_planar

    return to_planar(
        _compute_whitening(extractor, array) * extractor.compute_band_mask(band_hz)[:, None, None]
    )


@lru_cache(16)
def _compute_whitening(extractor: SteeredExtractor, array: Array) -> ComplexArray:
    return compute_whitening_matrix(compute_diffuse_covariance(array, extractor.frequencies_hz)).astype(
        np.complex64
    )


@lru_cache(2)
def _compute_constants(extractor: SteeredExtractor, array: Array) -> dict[str, FloatArray]:
    """Return the graph inputs that depend on the array.

    `beams` holds the whitened steering vectors, shape (bands, channels, 2, points). `bands` holds the
    correlation loss between adjacent points and the expected correlation of noise, shape (2, bands).
    `operators` and `traits` are the mesh's operators and features.
    """
    mesh = extractor.select_mesh(array)
    directions = mesh.points @ array.coverage.axes
    beams = normalize(
        _compute_whitening(extractor, array) @ array.response(extractor.frequencies_hz, directions), 1
    )
    sampled_indices = np.arange(0, len(directions), len(directions) // 40)
    neighbors = find_nearest_neighbors(mesh.points, 7 if mesh.kind in ("flat", "sphere") else 3)[
        sampled_indices, 1:
    ]
    correlations = (
        np.abs(np.einsum("fmg,fmgk->fgk", beams[:, :, sampled_indices].conj(), beams[:, :, neighbors])) ** 2
    )
    slopes = np.maximum(1 - correlations.min(axis=2).mean(axis=1), 1e-5)
    beams *= compute_measured_mask(array, directions, mesh.step)
    parts = np.pad(np.stack([beams.real, beams.imag], axis=2), ((0, 0), (1, 0), (0, 0), (0, 0)))
    bands = np.stack([slopes, np.full_like(slopes, 1 / array.microphone_count)])
    return {"beams": parts, "bands": bands, "operators": mesh.operators, "traits": mesh.mesh_features}
