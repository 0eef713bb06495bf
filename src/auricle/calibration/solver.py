"""Microphone positions from the delays of direct sound and the coherence of reverberation."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from auricle.arraytypes import FloatArray
from auricle.calibration.arrivals import compute_arrival_residuals
from auricle.calibration.reverberation import ReverberationModel

# Each stage has a highest frequency and an expected error of a path. Early stages have fewer local minima.
_STAGES = (1600, 0.006), (3400, 0.003), (math.inf, 0.0015)
_MIN_COHERENCE_DEVIATION = 0.01
_DEPENDENT_BINS = 4  # Errors of the coherence are correlated between bins and pairs.
_MAX_INDEPENDENT_WAVES = 30  # Further waves repeat the same reflections' errors.
_PRIOR_DEVIATION_M = 0.02  # Of stated positions.
_GAUGE_DEVIATION_M = 1.0
_MAX_ITERATIONS = 15
_TOLERANCE_M = 5e-5
_OUTLIER_SCALE = 2.0  # In deviations.
_UNCERTAINTY_FACTOR = 2.0  # From formal to typical errors, in simulated rooms.


class Solution(NamedTuple):
    """A fitted geometry.

    Attributes:
        positions: Centered, shape (microphones, 3).
        uncertainty_m: The expected RMS error of a position, from the sound alone.
        directions: Of the waves, shape (waves, 3).
        inlier_share: Of the waves, which fit the positions.
        cost: The minimized value.
    """

    positions: FloatArray
    uncertainty_m: float
    directions: FloatArray
    inlier_share: float
    cost: float


def solve_positions(
    paths_m: FloatArray, reverberation: ReverberationModel, stated: FloatArray | None
) -> Solution:
    """Fit the positions from several starts.

    Args:
        paths_m: See `compute_arrival_residuals`.
        reverberation: The measured coherence.
        stated: Rough positions (microphones, 3), to which the result is aligned. Without them, its rotation
            and handedness are arbitrary.
    """
    distances_m = reverberation.estimate_distances_m()
    starts = [_embed_distances(distances_m), _factorize_paths(paths_m, distances_m)]
    if stated is not None:
        stated = stated - stated.mean(axis=0)
        starts = [stated, *(align_positions(start, stated) for start in starts)]
    problem = _Problem(paths_m, reverberation, stated)
    best = min(map(problem.solve, starts), key=lambda solution: solution.cost)
    if stated is None:
        return best
    rotation = orthogonal_procrustes(best.positions, stated)[0]
    return best._replace(positions=best.positions @ rotation, directions=best.directions @ rotation)


def align_positions(positions: FloatArray, reference: FloatArray) -> FloatArray:
    """Rotate, and if need be mirror, the centered `positions` onto the centered `reference`."""
    return positions @ orthogonal_procrustes(positions, reference)[0]


class _Problem:
    """Levenberg-Marquardt iteration, with a Cauchy loss on each wave."""

    def __init__(
        self, paths_m: FloatArray, reverberation: ReverberationModel, stated: FloatArray | None
    ) -> None:
        self._paths_m = paths_m
        self._reverberation = reverberation
        self._stated = stated
        self._wave_weight = min(_MAX_INDEPENDENT_WAVES / len(paths_m), 1)

    def solve(self, positions: FloatArray) -> Solution:
        # A flat start is a saddle point for any height.
        positions = positions + np.random.default_rng(0).normal(0, 1e-3, positions.shape)
        for stage in _STAGES:
            damping = 1e-3
            cost, gradient, hessian = self._linearize(positions, *stage)
            for _ in range(_MAX_ITERATIONS):
                regularized = hessian + (
                    damping * hessian.diagonal().mean() + _GAUGE_DEVIATION_M**-2
                ) * np.eye(len(hessian))
                step = -np.linalg.solve(regularized, gradient).reshape(-1, 3)
                trial = self._linearize(positions + step, *stage)
                damping *= 0.25 if trial[0] < cost else 8
                if trial[0] < cost:
                    positions = positions + step
                    cost, gradient, hessian = trial
                if np.abs(step).max() < _TOLERANCE_M:
                    break
        positions = positions - positions.mean(axis=0)
        residuals, _, directions = compute_arrival_residuals(positions, self._paths_m, _STAGES[-1][1])
        inlier_share = np.mean(np.square(residuals).mean(axis=1) < _OUTLIER_SCALE**2)
        if self._stated is not None:
            hessian -= _PRIOR_DEVIATION_M**-2 * np.eye(len(hessian))
        return Solution(
            positions, _compute_uncertainty_m(positions, hessian), directions, float(inlier_share), cost
        )

    def _linearize(
        self, positions: FloatArray, max_frequency_hz: float, deviation_m: float
    ) -> tuple[float, FloatArray, FloatArray]:
        """Return the cost, and the gradient and approximate Hessian of half of it."""
        residuals, jacobians, _ = compute_arrival_residuals(positions, self._paths_m, deviation_m)
        scale = _OUTLIER_SCALE**2 * max(len(positions) - 3, 1) / 2
        squares = np.vecdot(residuals, residuals) / scale
        roots = np.sqrt(self._wave_weight / (1 + squares))[:, None]
        cost = self._wave_weight * scale * np.log1p(squares).sum()
        residual, jacobian = self._reverberation.compute_residuals(positions, max_frequency_hz)
        variance = (
            np.mean(np.square(residual)) + _MIN_COHERENCE_DEVIATION**2
        )  # Its maximum-likelihood estimate.
        cost += len(residual) / _DEPENDENT_BINS * np.log(variance)
        weight = (_DEPENDENT_BINS * variance) ** -0.5
        residual = np.append(weight * residual, roots * residuals)
        jacobian = np.vstack([weight * jacobian, *(roots[..., None] * jacobians)])
        gradient = residual @ jacobian
        hessian = jacobian.T @ jacobian
        if self._stated is not None:
            offsets = (positions - self._stated).ravel() / _PRIOR_DEVIATION_M
            cost += offsets @ offsets
            gradient += offsets / _PRIOR_DEVIATION_M
            hessian += _PRIOR_DEVIATION_M**-2 * np.eye(len(hessian))
        return float(cost), gradient, hessian


def _compute_uncertainty_m(positions: FloatArray, hessian: FloatArray) -> float:
    """Return the RMS error per microphone, without the translations and rotations that sound cannot show."""
    axes = np.eye(3)[:, None]
    motions = np.vstack([np.repeat(axes, len(positions), axis=1), np.cross(axes, positions)]).reshape(6, -1)
    shapes = np.linalg.svd(motions)[2][6:]
    variances = 1 / (np.maximum(np.linalg.eigvalsh(shapes @ hessian @ shapes.T), 0) + _GAUGE_DEVIATION_M**-2)
    return _UNCERTAINTY_FACTOR * math.sqrt(variances.sum() / len(positions))


def _embed_distances(distances_m: FloatArray) -> FloatArray:
    """Apply classical multidimensional scaling."""
    centering = np.eye(len(distances_m)) - 1 / len(distances_m)
    return _factorize_gram(-0.5 * centering @ np.square(distances_m) @ centering)


def _factorize_paths(paths_m: FloatArray, distances_m: FloatArray) -> FloatArray:
    """Return the shape that far sources imply, with the linear map that best gives `distances_m`."""
    norms = np.linalg.norm(paths_m, axis=1)
    shape = np.linalg.svd(paths_m[norms <= 1.5 * np.median(norms)])[2][:3].T
    first, second = np.triu_indices(len(shape), 1)
    differences = shape[first] - shape[second]
    design = (differences[:, :, None] * differences[:, None]).reshape(len(first), -1)
    squares = np.square(distances_m[first, second])
    weights = 1 / (squares + np.median(squares))
    for _ in range(10):  # Reweighting makes the fit robust against single wrong distances.
        metric = np.linalg.lstsq(design * weights[:, None], squares * weights)[0]
        weights = 1 / np.sqrt(np.abs(design @ metric - squares) + 1e-4)
    return _factorize_gram(shape @ metric.reshape(3, 3) @ shape.T)


def _factorize_gram(gram: FloatArray) -> FloatArray:
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, -3:] * np.sqrt(np.maximum(values[-3:], 0))
