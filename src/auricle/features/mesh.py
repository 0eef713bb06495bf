"""The direction meshes on which Pinna's maps are defined."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.geometry.array import Array
from auricle.geometry.coverage import CoverageKind
from auricle.geometry.directions import build_fibonacci_sphere, from_angles

TARGET_WIDTH_STEPS = 0.55  # Standard deviation of a source in the target map, in mesh steps.
FLAT_Z_WEIGHT = 0.2  # Of squared differences in height, which a flat array observes poorly near its plane.

# The coarse and the fine step.
_STEPS_DEG: dict[CoverageKind, tuple[float, float]] = {
    "line": (3, 2),
    "horizon": (3, 2),
    "flat": (10, 7.5),
    "sphere": (11, 8.5),
}
# An array that reaches either limit gets the fine mesh.
_FINE_MICROPHONE_COUNT = 8
_FINE_SPREAD_M = 0.045
_WIDE_KERNEL_STEPS = 2.5
_MIN_WIDE_KERNEL = np.radians(12)
_MAX_EXPONENT = 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Mesh:
    """Directions with uniform angular spacing, in the frame of `Coverage.axes`.

    Attributes:
        kind: The covered part of the sphere.
        step_deg: The spacing.
        points: Unit vectors, shape (points, 3).
    """

    kind: CoverageKind
    step_deg: float
    points: FloatArray

    def __reduce__(self) -> tuple[object, ...]:
        """Send only the parameters between processes, and not the cached kernels."""
        return build_mesh, (self.kind, self.step_deg)

    @property
    def step(self) -> float:
        """The spacing in radians."""
        return math.radians(self.step_deg)

    @cached_property
    def operators(self) -> FloatArray:
        """Linear maps over the points, shape (4, points, points). Multiply a map from the left.

        They are a narrow and a wide local average, the derivative in azimuth, and the average along a
        meridian. On a one-dimensional mesh, the last is a third local average.
        """

        def normalize_gaussian(squared_distances: FloatArray, width: float, mask: Any = True) -> FloatArray:
            weights = compute_gaussian(squared_distances, width) * mask
            return weights / weights.sum(axis=0)

        points = self.points
        squared_distances = 2 - 2 * points @ points.T
        narrow = normalize_gaussian(squared_distances, self.step)
        wide = normalize_gaussian(squared_distances, max(_WIDE_KERNEL_STEPS * self.step, _MIN_WIDE_KERNEL))
        tangents = np.stack([-points[:, 1], points[:, 0]])
        offsets = points[:, :2] @ tangents
        derivative = narrow * (offsets - (narrow * offsets).sum(axis=0)) / self.step
        if self.kind in ("flat", "sphere"):
            is_same_side = points[:, :2] @ points[:, :2].T > -1e-4
            squared_offsets = offsets**2 / (np.square(tangents).sum(axis=0) + 1e-6)
            meridian = normalize_gaussian(squared_offsets, 0.7 * self.step, is_same_side)
        else:
            meridian = normalize_gaussian(squared_distances, math.radians(30))
        return np.stack([narrow, wide, derivative, meridian], dtype=np.float32)

    @cached_property
    def mesh_features(self) -> FloatArray:
        """Rows of the step, x, y, z, the height above the rim, and 1 for a 2-D mesh, shape (6, points)."""
        height = self.points[:, {"line": 1, "flat": 2}[self.kind]] if self.kind in ("line", "flat") else 1
        rows = self.step, *self.points.T, height, self.kind in ("flat", "sphere")
        return np.array(np.broadcast_arrays(*rows), np.float32)

    def compute_squared_distances(self, directions: FloatArray) -> FloatArray:
        """Return squared distances (n, points) from the unit vectors `directions` (n, 3).

        For a flat array, elevation has less weight near the plane, where it is poorly observable.
        """
        squared_distances = 2 - 2 * directions @ self.points.T
        if self.kind == "flat":
            squared_distances -= (1 - FLAT_Z_WEIGHT) * np.square(directions[:, 2:] - self.points[:, 2])
        return squared_distances


def select_mesh(array: Array) -> Mesh:
    """Return the mesh for `array`: the fine one if it has many microphones or a large spread."""
    centered = array.positions - array.positions.mean(axis=0)
    spread_m = np.linalg.norm(centered, 2) / np.sqrt(len(centered))
    is_fine = bool(len(centered) >= _FINE_MICROPHONE_COUNT or spread_m > _FINE_SPREAD_M)
    return build_mesh(array.coverage.kind, _STEPS_DEG[array.coverage.kind][is_fine])


@lru_cache
def build_mesh(kind: CoverageKind, step_deg: float) -> Mesh:
    """Build the mesh over the coverage `kind` with a spacing of `step_deg`.

    The rings are symmetric, so the signs of the axes, which depend on the channel order, have no effect.
    """

    def build_ring(elevation_deg: float, phase: float = 0) -> FloatArray:
        point_count = max(4 * round(90 * np.cos(np.radians(elevation_deg)) / step_deg), 1)
        return from_angles((np.arange(point_count) + phase) * 360 / point_count, elevation_deg)

    step = float(np.radians(step_deg))
    match kind:
        case "line":
            points = from_angles(np.arange(0, 181, step_deg))
        case "horizon":
            points = build_ring(0)
        case "flat":
            elevations_deg = np.arange(0, 91, step_deg).tolist()
            points = np.vstack([build_ring(angle, index / 2) for index, angle in enumerate(elevations_deg)])
        case "sphere":
            points = build_fibonacci_sphere(round(4 * np.pi / step**2))
    return Mesh(kind=kind, step_deg=step_deg, points=points.astype(np.float32))


def compute_gaussian(squared_distances: FloatArray, width: FloatArray | float) -> FloatArray:
    """Return a Gaussian of standard deviation `width`, truncated to avoid slow denormal numbers."""
    exponent = (squared_distances / (2 * width**2)).astype(np.float32)
    return np.exp(-np.minimum(exponent, _MAX_EXPONENT)) * (exponent < _MAX_EXPONENT)
