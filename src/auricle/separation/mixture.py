"""Time-frequency masks from a complex angular central Gaussian mixture, whose priors are steering vectors.

The classes are the sources, followed by one for noise.
"""

from dataclasses import dataclass

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT
from auricle.separation import kernels
from auricle.separation.pooling import Pooling
from auricle.separation.tiles import compute_power

_LOCAL_WEIGHT = 0.7  # Of a tile's neighborhood in its mixture weights; the rest is its step's mean.
_MIN_WEIGHT = 1e-3
_LOWEST_TILE = 2  # Below 250 Hz, the masks say little about which source is active.


@dataclass(frozen=True, kw_only=True)
class MixtureConfig:
    """The settings for one kind of scene.

    Attributes:
        iteration_count: Of expectation-maximization.
        prior_steps: Weight of the steering-vector prior, in steps.
        diffuse: Diffuse power in a source's prior, relative to its direct sound.
        white: Likewise, of sensor noise.
    """

    iteration_count: int
    prior_steps: float = 5
    diffuse: float = 0.3
    white: float = 0.02


def build_priors(steering: FloatArray, diffuse: FloatArray, config: MixtureConfig) -> FloatArray:
    """Return packed covariances whose mean diagonal is `config.prior_steps`.

    Args:
        steering: Shape (tiles, blocks, sources, microphones, 2, lanes).
        diffuse: The packed covariance in a diffuse field with a mean diagonal of 1, shape (tiles,
            microphones, microphones, lanes).
        config: The settings.

    Returns:
        Shape (tiles, blocks, classes, microphones, microphones, lanes).
    """
    tile_count, block_count, source_count, size = steering.shape[:4]
    vectors = np.pad(steering, [(0, 0), (0, 0), (0, 1), (0, 0), (0, 0), (0, 0)])
    vectors = vectors.reshape(tile_count, -1, size, 2, LANE_COUNT)
    totals = np.append(np.ones(source_count), 0) + config.diffuse + config.white
    scales = (config.prior_steps / totals).astype(np.float32)[:, None, None, None]
    priors = kernels.sum_outer_products(vectors, size / (compute_power(vectors) + 1e-20), vectors.shape[1])
    priors = priors.reshape(tile_count, block_count, -1, size, size, LANE_COUNT)
    background = config.diffuse * diffuse + config.white * np.eye(size, dtype=np.float32)[..., None]
    priors += background[:, None, None]
    priors *= scales
    return priors


def fit_masks(
    spectra: FloatArray, priors: FloatArray, activity: FloatArray, pooling: Pooling, iteration_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the posteriors under the priors alone, and after fitting, both (tiles, steps, classes, lanes).

    Args:
        spectra: Shape (tiles, steps, microphones, 2, lanes).
        priors: From `build_priors`.
        activity: The prior weight of each class, shape (steps, classes).
        pooling: Combines the blocks.
        iteration_count: Of expectation-maximization.
    """
    class_weights = np.broadcast_to(activity, (len(spectra), *activity.shape))
    initial_masks, weights = kernels.compute_posteriors(spectra, priors, class_weights)
    masks = initial_masks
    for _ in range(iteration_count):
        sums = pooling.pool_classes("mixture", kernels.sum_outer_products(spectra, weights, priors.shape[1]))
        means = masks @ np.full(LANE_COUNT, 1 / LANE_COUNT, np.float32)
        local_means = _smooth_first_axis(_smooth_first_axis(means).swapaxes(0, 1)).swapaxes(0, 1)
        step_means = means[min(_LOWEST_TILE, len(means) - 1) :].mean(axis=0)
        class_weights = (
            _LOCAL_WEIGHT * local_means + (1 - _LOCAL_WEIGHT) * step_means + _MIN_WEIGHT
        ) * activity
        masks, weights = kernels.compute_posteriors(spectra, sums + priors, class_weights)
    return initial_masks, masks


def _smooth_first_axis(values: FloatArray) -> FloatArray:
    padded = np.concatenate([values[:1], values, values[-1:]])
    return 0.4 * values + 0.3 * (padded[:-2] + padded[2:])
