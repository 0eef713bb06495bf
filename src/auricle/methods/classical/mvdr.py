"""Capon's minimum-variance spectrum, 1 / (a^H R^-1 a)."""

from typing import override

import numpy as np

from auricle.methods.classical.base import ClassicalEstimator, Snapshots
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import build_beam_table, compute_beam_power
from auricle.methods.classical.spectra import compute_subspace_spectrum

LOADING = 0.3  # Added to the diagonal of R, whose trace is 1.


class Mvdr(ClassicalEstimator):
    """R is a loaded sum of a few snapshots, so it is invertible and need not be formed.

    By the Sherman-Morrison formula, LOADING R^-1 = I - sum(b b^H), with one b per snapshot.
    """

    snapshot_count = 2

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        total_weight = snapshots.weights.sum(axis=1, keepdims=True)
        scale = np.sqrt(snapshots.weights / (total_weight + np.float32(1e-30)))
        vectors = self.whiten(snapshots) * scale[..., None]
        factors = vectors.copy()
        for index in range(self.snapshot_count):
            vector = vectors[:, index]
            factor = factors[:, index]
            for earlier_index in range(index):
                factor -= factors[:, earlier_index] * np.vecdot(factors[:, earlier_index], vector)[..., None]
            factor /= np.sqrt(LOADING + np.vecdot(vector, factor).real)[..., None]
        fractions, weights = self.normalize_weights(total_weight[:, 0])
        # Scales a single plane wave to a fit of 1.
        factors *= np.sqrt((1 + LOADING) * fractions)[:, None, :, None]
        return compute_subspace_spectrum(
            compute_beam_power(factors, build_beam_table(self.search_space), self.bins_per_patch),
            weights,
            self.search_space.sharpness,
        )
