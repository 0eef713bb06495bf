"""Generalized cross-correlation with the phase transform, summed over microphone pairs."""

from functools import lru_cache
from typing import override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.methods.classical.base import ClassicalEstimator, Snapshots
from auricle.methods.classical.peaks import TfPatches
from auricle.methods.classical.search_space import SearchSpace, interleave_complex_rows
from auricle.methods.classical.spectra import compute_exponential_spectrum
from auricle.methods.protocol import EstimatorConfig


class GccPhat(ClassicalEstimator):
    """Evaluates each pair's correlation, per band, at the exact delay of each direction."""

    def __init__(self, array: Array, config: EstimatorConfig) -> None:
        if array.is_ambisonic:
            raise InputError("gcc-phat needs delays between channels, and Ambisonics has none; use srp-phat")
        super().__init__(array, config)

    @override
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        fractions, weights = self.normalize_weights(snapshots.weights[:, 0])
        table = _build_table(self.search_space)
        cross = _compute_cross_phases(snapshots.raw[:, 0], axis=2) * fractions[..., None]
        rows = cross.reshape(len(table), self.bins_per_patch, *cross.shape[1:]).transpose(0, 2, 1, 3)
        rows = np.ascontiguousarray(rows).reshape(len(table), cross.shape[1], -1).view(np.float32)
        microphone_count = snapshots.raw.shape[-1]
        fit = rows @ table
        fit += 1 / microphone_count
        return compute_exponential_spectrum(fit, weights, self.search_space.sharpness)


@lru_cache
def _select_pairs(microphone_count: int) -> tuple[IntArray, IntArray]:
    """Return all pairs of a small array, or a fixed subset that includes every microphone of a large one."""
    if microphone_count <= 8:
        first, second = np.triu_indices(microphone_count, 1)
        return first, second
    order = np.random.default_rng(0).permutation(microphone_count)
    strides = range(1, max(32 // microphone_count, 1) + 1)
    return np.tile(order, len(strides)), np.concatenate([np.roll(order, stride) for stride in strides])


def _compute_cross_phases(spectra: ComplexArray, axis: int) -> ComplexArray:
    first, second = _select_pairs(spectra.shape[axis])
    phases = spectra * (1 / (np.abs(spectra) + np.float32(1e-30)))
    products: ComplexArray = phases.take(first, axis) * phases.take(second, axis).conj()
    return products


@lru_cache(maxsize=1)
def _build_table(search_space: SearchSpace) -> FloatArray:
    """Return (patches, bins x pairs x 2, directions), scaled so that a perfect fit is 1 - 1 / microphones."""
    microphone_count = search_space.array.microphone_count
    table = search_space.build_table(
        lambda _, response: interleave_complex_rows(_compute_cross_phases(response, axis=1))
    )
    table *= (1 - 1 / microphone_count) / len(_select_pairs(microphone_count)[0])
    return table.reshape(len(table) // GccPhat.bins_per_patch, -1, table.shape[2])
