"""DOA from the active intensity vector."""

from functools import lru_cache
from typing import override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.encoding import compute_harmonic_encoder
from auricle.methods.classical.base import ClassicalEstimator, Snapshots
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import SearchSpace
from auricle.methods.classical.spectra import compute_exponential_spectrum

ENCODER_LOADING = 0.1
MAX_SHARPNESS = 24.0


class Intensity(ClassicalEstimator):
    """Obtains pressure and velocity from a first-order encoder, which any array supports at low frequency.

    Each patch's vector is compared with that of a plane wave through the same encoder, so encoding errors do
    not bias the estimate.
    """

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        encoder, table, sharpness = _build_tables(self.search_space)
        fractions, weights = self.normalize_weights(snapshots.weights[:, 0])
        measured = _compute_intensity(encoder @ snapshots.raw[:, 0].transpose(0, 2, 1))
        # 1 - |measured - expected|^2 / 4, expanded as a dot product.
        offset = 1 - (measured**2).sum(axis=1, keepdims=True) / 4
        rows = np.concatenate([measured, offset, np.ones_like(offset)], axis=1) * fractions[:, None]
        fit = rows.reshape(len(table), table.shape[1], -1).transpose(0, 2, 1) @ table
        return compute_exponential_spectrum(fit, weights, sharpness)


def _compute_intensity(harmonics: ComplexArray) -> FloatArray:
    """Convert first-order N3D (bins, 4, n) to intensity over energy (bins, 4, n), unit for a plane wave.

    Row 0 is potential minus kinetic energy. Near aliasing it separates directions of equal intensity.
    """
    unit = normalize(harmonics * np.array([3**0.5, 1, 1, 1], np.float32)[:, None], axis=1)
    intensity = 2 * (unit[:, :1].conj() * unit).real
    intensity[:, 0] -= 1
    return intensity


@lru_cache(maxsize=1)
def _build_tables(search_space: SearchSpace) -> tuple[ComplexArray, FloatArray, FloatArray]:
    """Return the encoder, the features of each direction, and the sharpness of each patch."""
    encoder = compute_harmonic_encoder(search_space.array, search_space.frequencies_hz, 1, ENCODER_LOADING)

    def compute_features(bins: slice, response: ComplexArray) -> FloatArray:
        expected = _compute_intensity(encoder[bins] @ response)
        square = (expected**2).sum(axis=1, keepdims=True)
        return np.concatenate([expected / 2, np.ones_like(square), -square / 4], axis=1)

    table = search_space.build_table(compute_features)
    patch_count = len(table) // Intensity.bins_per_patch
    # Above the aliasing frequency the vector varies quickly with direction, so a sharp pseudospectrum would
    # fall between grid points.
    neighbor_distance = ((table[:, :4] - table[:, :4, search_space.grid.neighbors[:, 1]]) ** 2).sum(axis=1)
    sharpness = np.minimum(
        0.25 / (neighbor_distance.reshape(patch_count, -1).mean(axis=1) + 1e-9), MAX_SHARPNESS
    )
    return encoder, table.reshape(patch_count, -1, table.shape[2]), sharpness[:, None, None]
