"""MUSIC, normalized per band so that no frequency dominates."""

from typing import override

import numpy as np

from auricle.dsp.linalg import compute_principal_eigenpair
from auricle.methods.classical.base import ClassicalEstimator, Snapshots
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import build_beam_table, compute_beam_power
from auricle.methods.classical.spectra import compute_subspace_spectrum


class Music(ClassicalEstimator):
    """Assumes one dominant source per bin and frame, so the signal subspace is one-dimensional.

    The number of sources is therefore not limited by the number of microphones.
    """

    snapshot_count = 3

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        vectors = self.whiten(snapshots) * np.sqrt(snapshots.weights)[..., None]
        signal, eigenvalue = compute_principal_eigenpair(vectors, vectors[:, 0])
        fractions, weights = self.normalize_weights(eigenvalue)
        signal *= np.sqrt(fractions)[..., None]
        return compute_subspace_spectrum(
            compute_beam_power(signal[:, None], build_beam_table(self.search_space), self.bins_per_patch),
            weights,
            self.search_space.sharpness,
        )
