"""The choice of axes for calibrated positions, which sound alone leaves open."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.directions import build_rotation_matrix, to_angles

_MAX_FLAT_SHARE = 0.2  # Of the longest extent.
_MIN_FLAT_TOLERANCE_M = 0.002


def flatten_positions(positions: FloatArray, uncertainty_m: float) -> FloatArray:
    """Return the centered `positions` without the axes along which their spread is within `uncertainty_m`.

    A flat array with slight errors would otherwise count as three-dimensional, and report mirror images.
    """
    _, extents, axes = np.linalg.svd(positions)
    spreads_m = extents / np.sqrt(len(positions))
    tolerance_m = min(max(1.5 * uncertainty_m, _MIN_FLAT_TOLERANCE_M), _MAX_FLAT_SHARE * spreads_m[0])
    kept = axes[: np.count_nonzero(spreads_m > tolerance_m)]
    return positions @ kept.T @ kept


def find_default_axes(positions: FloatArray, directions: FloatArray) -> FloatArray:
    """Return orthogonal axes, as rows, for the centered `positions` of an unknown array.

    +z is normal to a flat array, or else to the plane of the sources' `directions`, and on their side. +x
    points towards the first microphone off that axis. The channels mostly advance anticlockwise.
    """
    rank = np.linalg.matrix_rank(positions, 1e-6)
    up = np.linalg.svd(positions if rank < 3 else directions - directions.mean(axis=0), rank < 3)[2][2]
    up *= -1 if np.median(directions @ up) < 0 else 1
    horizontal = positions - np.outer(positions @ up, up)
    radii_m = np.linalg.norm(horizontal, axis=1)
    front = normalize(horizontal[np.argmax(radii_m > 0.3 * radii_m.max())])
    turn = np.cross(positions[:-1], positions[1:]).sum(axis=0) @ up
    return np.stack([front, np.cross(up, front) * (-1 if turn < -1e-9 else 1), up])


def find_heading_rotation(directions: FloatArray, azimuth_deg: float) -> FloatArray:
    """Return the rotation about z that brings the first of `directions`, the start, to `azimuth_deg`."""
    return build_rotation_matrix(azimuth_deg - to_angles(np.median(directions[:3], axis=0))[0])
