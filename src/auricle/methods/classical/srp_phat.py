"""Steered response power with the phase transform."""

from functools import cached_property
from typing import override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.methods.classical.base import ClassicalEstimator, Snapshots
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import build_beam_table, compute_beam_power
from auricle.methods.classical.spectra import compute_exponential_spectrum
from auricle.methods.classical.steered_power import SteeredPowerMap


class SrpPhat(ClassicalEstimator):
    """Normalizes each snapshot as a vector, not per channel.

    This preserves the level differences of a baffle and of Ambisonics.
    """

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        fractions, weights = self.normalize_weights(snapshots.weights[:, 0])
        vectors = self.whiten(snapshots) * np.sqrt(fractions)[:, None, :, None]
        return compute_exponential_spectrum(
            compute_beam_power(vectors, build_beam_table(self.search_space), self.bins_per_patch),
            weights,
            self.search_space.sharpness,
        )

    @override
    def compute_maps(
        self, spectra: ComplexArray, frame_count: int, tf_patches: TfPatches | None = None
    ) -> FloatArray:
        """Return the textbook map; see `SteeredPowerMap`."""
        return self._map.compute(spectra, frame_count)

    @cached_property
    def _map(self) -> SteeredPowerMap:
        assert self._config.map_directions is not None
        return SteeredPowerMap(
            self.search_space.array, self.search_space.frequencies_hz, self._config.map_directions
        )
