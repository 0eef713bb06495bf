"""MUSIC on the patches that pass the direct-path dominance test (Nadiri and Rafaely, 2014)."""

from functools import lru_cache
from typing import override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import compute_principal_eigenpair, normalize
from auricle.geometry.array import Array
from auricle.geometry.encoding import compute_harmonic_encoder
from auricle.geometry.steering import RigidSphereSteering
from auricle.methods.classical.base import ClassicalEstimator, Snapshots, transform_and_normalize
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import SearchSpace, compute_beam_power, interleave_complex_rows
from auricle.methods.classical.spectra import compute_subspace_spectrum
from auricle.methods.protocol import EstimatorConfig

ENCODER_LOADING = 0.3
SPHERE_BINS_PER_PATCH = 7
MAX_ORDER = 4


class DpdMusic(ClassicalEstimator):
    """Frequency smoothing decorrelates reflections, so a rank-one patch contains only the direct path.

    Spheres and Ambisonics are smoothed as spherical harmonics, whose steering is nearly independent of
    frequency. Other arrays are smoothed directly, over fewer bins. The test is soft: a patch's weight grows
    with the ratio of the first eigenvalue to the trace.
    """

    snapshot_count = 2

    def __init__(self, array: Array, config: EstimatorConfig) -> None:
        self.bins_per_patch = SPHERE_BINS_PER_PATCH if _get_harmonic_order(array) else 3
        super().__init__(array, config)

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        transform, table = _build_tables(self.search_space, self.bins_per_patch)
        vectors = transform_and_normalize(transform, snapshots.raw)
        frame_count = snapshots.raw.shape[2]
        weights = snapshots.weights.reshape(len(table), -1, frame_count)
        vectors = vectors.reshape(*weights.shape, -1) * np.sqrt(weights)[..., None]
        strongest = vectors[np.arange(len(table))[:, None], weights.argmax(axis=1), np.arange(frame_count)]
        signal, eigenvalue = compute_principal_eigenpair(vectors, strongest)
        dominance = eigenvalue / (weights.sum(axis=1) + np.float32(1e-30))
        return compute_subspace_spectrum(
            compute_beam_power(signal[:, None], table, 1), eigenvalue * dominance, self.search_space.sharpness
        )


def _get_harmonic_order(array: Array) -> int:
    """Return the harmonic order that `array` supports, or 0 to smooth its channels directly."""
    on_sphere = isinstance(array.steering, RigidSphereSteering) and array.coverage.kind == "sphere"
    return min(int(array.microphone_count**0.5) - 1, MAX_ORDER) if on_sphere or array.is_ambisonic else 0


@lru_cache(maxsize=1)
def _build_tables(search_space: SearchSpace, bins_per_patch: int) -> tuple[ComplexArray, FloatArray]:
    """Return each bin's transform, and the transformed steering at each patch's center frequency."""
    array = search_space.array
    frequencies = search_space.frequencies_hz
    order = _get_harmonic_order(array)
    transform = (
        compute_harmonic_encoder(array, frequencies, order, ENCODER_LOADING)
        if order
        else search_space.whitening
    )
    center_bins = slice(bins_per_patch // 2, None, bins_per_patch)
    steering = transform[center_bins] @ array.response(frequencies[center_bins], search_space.grid.directions)
    return transform, interleave_complex_rows(normalize(steering, axis=1))
