"""The delays of direct sound as a constraint on positions. Each wave has its own direction and curvature."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.directions import build_fibonacci_sphere, compute_tangents

_DIRECTIONS = build_fibonacci_sphere(600)
# The prior on 1 / distance, in 1 / m.
_TYPICAL_CURVATURE = 0.6
_CURVATURE_DEVIATION = 0.3
_DIRECTION_DAMPING = 0.3  # In radians. It bounds a step where the array cannot observe the direction.
_SCALE_DEVIATION = 0.03
_ITERATION_COUNT = 5


def compute_arrival_residuals(
    positions: FloatArray, paths_m: FloatArray, deviation_m: float
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Fit a source to each wave.

    Args:
        positions: Shape (microphones, 3).
        paths_m: The delays times the speed of sound, with zero mean, shape (waves, microphones).
        deviation_m: The expected error of a path.

    Returns:
        The residuals in units of `deviation_m`, shape (waves, microphones + 1); their derivatives by the
        positions, shape (waves, microphones + 1, microphones x 3); and the directions, shape (waves, 3).
    """
    centered = positions - positions.mean(axis=0)
    plane_waves = -_DIRECTIONS @ centered.T
    directions = _DIRECTIONS[
        (np.vecdot(plane_waves, plane_waves) - 2 * paths_m @ plane_waves.T).argmin(axis=1)
    ]
    curvatures = np.full((len(paths_m), 1), _TYPICAL_CURVATURE)
    damping = np.diag([_DIRECTION_DAMPING**-2, _DIRECTION_DAMPING**-2, 0])
    # Reflections stretch or shrink all of a wave's delays, so errors along them count less.
    norms = np.vecdot(paths_m, paths_m)[:, None, None] + 1e-12
    shrinkage = 1 - 1 / np.sqrt(1 + norms * (_SCALE_DEVIATION / deviation_m) ** 2)
    identity = np.eye(len(positions))
    whitening = (
        identity - 1 / len(positions) - shrinkage * paths_m[..., None] * paths_m[:, None] / norms
    ) / deviation_m
    for iteration in range(_ITERATION_COUNT + 1):
        projections = directions @ centered.T
        bulges = (np.vecdot(centered, centered) - np.square(projections)) / 2
        tangents = compute_tangents(directions)
        errors = np.matvec(whitening, curvatures * bulges - projections - paths_m)
        residuals = np.hstack([errors, (curvatures - _TYPICAL_CURVATURE) / _CURVATURE_DEVIATION])
        slopes = np.zeros((*residuals.shape, 3))
        slopes[:, :-1, :2] = -whitening @ centered @ tangents.mT
        slopes[:, :-1, 2] = np.matvec(whitening, bulges)
        slopes[:, -1, 2] = 1 / _CURVATURE_DEVIATION
        solver = np.linalg.solve(slopes.mT @ slopes + damping, slopes.mT)
        if iteration < _ITERATION_COUNT:
            steps = -np.matvec(solver, residuals)
            directions = normalize(directions + np.vecmat(steps[:, :2], tangents))
            curvatures += steps[:, 2:]
    gradients = (
        curvatures[..., None] * (centered - projections[..., None] * directions[:, None])
        - directions[:, None]
    )
    jacobians = np.pad(whitening, ((0, 0), (0, 1), (0, 0)))[..., None] * gradients[:, None]
    jacobians = jacobians.reshape(*residuals.shape, -1)
    return residuals, jacobians - slopes @ (solver @ jacobians), directions
