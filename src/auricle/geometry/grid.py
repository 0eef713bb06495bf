"""Search grids over direction, with sub-grid peak interpolation."""

from dataclasses import dataclass

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.geometry.array import Array
from auricle.geometry.coverage import Coverage
from auricle.geometry.directions import build_fibonacci_sphere, compute_tangents, from_angles
from auricle.geometry.steering import MeasuredSteering

_MAX_OFFSET_STEPS = 0.8  # Maximum offset of a refined peak from its grid point.


@dataclass(frozen=True, eq=False)
class Grid:
    """Directions that are uniformly spaced in their components along `coverage.observable_axes`.

    Attributes:
        coverage: The observable directions.
        step: Spacing of `points`.
        points: Observable components, shape (directions, observable axes).
        directions: Unit vectors, shape (directions, 3).
        neighbors: Indices, shape (directions, k). Each point is its own first neighbor.
        local_axes: One step along each local axis, shape (directions, 2, observable axes).
        max_radial_offsets: Limit of a peak's offset along the first local axis, in steps, shape
            (directions,).
        fit_matrices: Map neighbor values to two slopes and three curvatures, shape (directions, 5, k).
    """

    coverage: Coverage
    step: float
    points: FloatArray
    directions: FloatArray
    neighbors: IntArray
    local_axes: FloatArray
    max_radial_offsets: FloatArray
    fit_matrices: FloatArray

    @classmethod
    def for_array(cls, array: Array, step: float) -> Grid:
        """Build the grid over the coverage of `array`, with a spacing of `step` (about radians)."""
        coverage = array.coverage
        points = build_grid_points(coverage, step)
        points = points[compute_measured_mask(array, coverage.lift(points), step)]
        max_radial_offsets = np.full(len(points), _MAX_OFFSET_STEPS)
        if coverage.kind == "sphere":
            local_axes = compute_tangents(points)
        elif coverage.kind == "horizon":
            local_axes = np.stack([points[:, ::-1] * [-1, 1], 0 * points], axis=1)
        elif coverage.kind == "flat":
            radial = normalize(points + 1e-9)
            local_axes = np.stack([radial, radial[:, ::-1] * [-1, 1]], axis=1)
            max_radial_offsets = np.clip((1 - np.linalg.norm(points, axis=1)) / step, 0, max_radial_offsets)
        else:
            local_axes = np.tile([[1.0], [0.0]], (len(points), 1, 1))
        neighbors = find_nearest_neighbors(points, 9 if coverage.kind in ("sphere", "flat") else 7)
        x, y = np.einsum("gas,gks->agk", local_axes, points[neighbors] - points[:, None]) / step
        terms = np.stack([np.ones_like(x), x, y, x * x / 2, y * y / 2, x * y], axis=1)
        weighted = terms * np.exp(-(x * x + y * y))[:, None]
        fit_matrices = np.linalg.solve(weighted @ terms.transpose(0, 2, 1) + 1e-9 * np.eye(6), weighted)
        return cls(
            coverage,
            step,
            points,
            coverage.lift(points),
            neighbors,
            local_axes * step,
            max_radial_offsets,
            fit_matrices[:, 1:],
        )

    def refine(self, peak_indices: IntArray, neighbor_values: FloatArray) -> FloatArray:
        """Interpolate peaks by fitting a Gaussian to their neighborhoods.

        Args:
            peak_indices: Grid indices, shape (n,).
            neighbor_values: The spectrum at each peak's neighbors, shape (n, k).

        Returns:
            Unit vectors, shape (n, 3).
        """
        logs = np.log(np.maximum(neighbor_values, 0.02 * neighbor_values[:, :1]) + 1e-30)
        gx, gy, xx, yy, xy = np.einsum("nck,nk->cn", self.fit_matrices[peak_indices], logs - logs[:, :1])
        xx = np.minimum(xx, -1e-6)
        yy = np.minimum(yy, -1e-6)
        max_offsets = self.max_radial_offsets[peak_indices]
        x = np.zeros(len(peak_indices))
        y = x
        for _ in range(3):  # Coordinate ascent, bounded by the neighbors and the rim.
            x = np.minimum(np.maximum(-(gx + xy * y) / xx, -_MAX_OFFSET_STEPS), max_offsets)
            y = np.minimum(np.maximum(-(gy + xy * x) / yy, -_MAX_OFFSET_STEPS), _MAX_OFFSET_STEPS)
        offsets = np.einsum("an,nas->ns", [x, y], self.local_axes[peak_indices])
        return self.coverage.lift(self.points[peak_indices] + offsets)


def build_grid_points(coverage: Coverage, step: float) -> FloatArray:
    """Return points about `step` apart on a segment, circle, disc or sphere, shape (points, axes)."""

    def build_ring(radius: float, phase: float = 0.0) -> FloatArray:
        count = max(round(2 * np.pi * radius / step), 1)
        return radius * from_angles((np.arange(count) + phase) * 360 / count)[:, :2]

    if coverage.kind == "line":
        return np.linspace(-1, 1, round(2 / step) + 1)[:, None]
    if coverage.kind == "horizon":
        return build_ring(1)
    if coverage.kind == "flat":
        radii = np.linspace(0, 1, round(1 / step) + 1)
        return np.vstack([build_ring(radius, index / 2) for index, radius in enumerate(radii)])
    return build_fibonacci_sphere(round(4 * np.pi / step**2))


def find_nearest_neighbors(points: FloatArray, neighbor_count: int) -> IntArray:
    """Return the indices (points, neighbor_count) of each point's nearest neighbors, itself first."""
    squares = (points**2).sum(axis=1)
    rows = []
    for chunk in np.array_split(points, len(points) // 256 + 1):
        distances = squares - 2 * chunk @ points.T
        indices = np.argpartition(distances, min(neighbor_count, len(points)) - 1, axis=1)[:, :neighbor_count]
        rows.append(np.take_along_axis(indices, np.take_along_axis(distances, indices, 1).argsort(axis=1), 1))
    return np.vstack(rows)


def compute_measured_mask(array: Array, directions: FloatArray, step: float) -> BoolArray:
    """Return which `directions` (n, 3) lie within the measured region; all do for analytic steering."""
    if not isinstance(array.steering, MeasuredSteering):
        return np.ones(len(directions), bool)
    measured = normalize(array.coverage.fold(array.steering.directions @ array.rotation.T))
    spacing = np.median(
        np.linalg.norm(measured[find_nearest_neighbors(measured, 8)[:, -1]] - measured, axis=1)
    )
    max_cosines = (directions @ measured.T).max(axis=1)
    return np.sqrt(np.maximum(2 - 2 * max_cosines, 0)) <= max(spacing, 2 * step)
