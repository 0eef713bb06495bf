"""Dereverberation by weighted prediction error (WPE)."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT
from auricle.separation import kernels
from auricle.separation.pooling import Pooling
from auricle.separation.tiles import compute_power

_LAGS = np.array([2, 3, 4])  # The steps that predict the reverberation.
PAST_STEPS = int(_LAGS.max())
_POWER_FLOOR = 1e-4  # Relative to the bin's mean.
_PRIOR_STEPS = 5  # Shrinks the prediction, which with few steps would cancel the direct sound too.
_STEPS_PER_GROUP = 1024  # Tiles x steps that are stacked at a time.


def remove_reverberation(
    spectra: FloatArray, mean_power: FloatArray, pooling: Pooling, iteration_count: int
) -> FloatArray:
    """Subtract from each step what earlier steps predict.

    Args:
        spectra: Tiles, shape (tiles, PAST_STEPS + steps, microphones, 2, lanes).
        mean_power: Per step, summed over the microphones, shape (tiles, 1, 1, lanes).
        pooling: Provides the statistics of earlier calls.
        iteration_count: Each iteration weights the steps by the power of the previous result.

    Returns:
        The steps after the first PAST_STEPS.
    """
    tile_count, step_count, size = spectra.shape[:3]
    steps = np.arange(PAST_STEPS, step_count)[:, None] - np.append(0, _LAGS)
    result = spectra[:, PAST_STEPS:].copy()
    group_size = max(_STEPS_PER_GROUP // len(steps), 1)
    for start in range(0, tile_count, group_size):
        group = slice(start, start + group_size)
        stacked = (
            spectra[group].take(steps, axis=1).reshape(-1, len(steps), steps.shape[1] * size, 2, LANE_COUNT)
        )
        for _ in range(iteration_count):
            weights = 1 / (compute_power(result[group]) + _POWER_FLOOR * mean_power[group] + kernels.TINY)
            sums = kernels.sum_outer_products(stacked, weights, 1)[:, :, 0]
            sums = pooling.pool_room(f"correlation {start}", sums)
            loaded = sums + _PRIOR_STEPS / size * np.eye(stacked.shape[2], dtype=np.float32)[..., None]
            filters = kernels.solve(loaded, sums, size)
            result[group] = stacked[:, :, :size] - kernels.apply_filters(stacked[:, :, size:], filters)
    return result
