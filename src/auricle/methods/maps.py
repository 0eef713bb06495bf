"""Maps over direction, which estimators provide on request."""

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.features.mesh import build_mesh
from auricle.geometry.coverage import Coverage
from auricle.geometry.directions import to_angles, wrap_deg

_STEPS_DEG = {"line": 1.0, "horizon": 1.0, "flat": 3.75, "sphere": 5.0}
_NEIGHBOR_COUNT = 5  # The kernel's width follows the distance to this neighbor.
_WIDTH_PER_DISTANCE = 0.4


def build_map_interpolation(points: FloatArray, directions: FloatArray, coverage: Coverage) -> FloatArray:
    """Return the matrix (points, directions) that resamples a map, for unit vectors in the world frame.

    Directions that `coverage` cannot distinguish get equal values.
    """
    cosines = coverage.fold(points) @ coverage.fold(directions).T
    squared_distances = np.maximum(2 - 2 * cosines, 1e-12).astype(np.float32)
    index = min(_NEIGHBOR_COUNT if coverage.kind in ("flat", "sphere") else 3, len(points)) - 1
    scales = np.partition(squared_distances, index, axis=0)[index]
    exponents = squared_distances / (2 * _WIDTH_PER_DISTANCE**2 * scales)
    weights = np.exp(-np.minimum(exponents, 20)) * (exponents < 20)
    return weights / weights.sum(axis=0)


def build_map_directions(coverage: Coverage) -> FloatArray:
    """Return the default unit vectors of a map over `coverage`, shape (points, 3)."""
    return build_mesh(coverage.kind, _STEPS_DEG[coverage.kind]).points @ coverage.axes


def build_profile_indices(directions: FloatArray, coverage: Coverage) -> tuple[FloatArray, IntArray]:
    """Return evenly spaced values of the angle that `coverage` reports first, and the points near each.

    Returns:
        The angles in degrees, and indices into `directions` (points, 3), shape (angles, points per angle).
    """
    if coverage.is_vertical_line:
        angles_deg = np.arange(-90.0, 91)
        point_angles_deg = coverage.compute_angles(directions)[1]
    else:
        center_deg = round(float(to_angles(coverage.axes[1])[0]))
        angles_deg = (
            np.arange(-90.0, 91) + center_deg if coverage.kind == "line" else np.arange(-180.0, 181, 2)
        )
        point_angles_deg = coverage.compute_angles(directions)[0]
    offsets = np.abs(wrap_deg(point_angles_deg - angles_deg[:, None]))
    return angles_deg, np.argsort(offsets, axis=1)[
        :, : max(len(directions) // 75, 1) if coverage.kind in ("flat", "sphere") else 1
    ]
