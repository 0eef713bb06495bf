"""Extraction of sources from Pinna's count maps."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT, broadcast, exp, load, maximum, pad_points, reduce_sum, store
from auricle.features.mesh import FLAT_Z_WEIGHT, TARGET_WIDTH_STEPS, Mesh, compute_gaussian
from auricle.jit import IN_PLACE, compile_kernel

_MARGIN_STEPS = 1.6 * TARGET_WIDTH_STEPS  # Added in quadrature to each radius.
_PEAK_WIDTH = np.radians(3.5)
_CENTROID_RADIUS = np.radians(7.0)
_MASS_RADIUS = np.radians(17.0)
_DUPLICATE_RADIUS = np.radians(13)
_DUPLICATE_DISCOUNT = 0.8
_MIN_SEED_RATIO = 0.1  # Points with a smaller share of the highest count cannot start a peak.


class Peaks(NamedTuple):
    """The peaks of consecutive maps.

    Attributes:
        directions: Unit vectors in the mesh's frame, shape (frames, peaks, 3).
        mass: The part of one source that each holds, in [0, 1], shape (frames, peaks).
        distinctness: Below 1 for a peak near an earlier one, whose excess mass it usually is.
        speech_probability: The count-weighted mean around each peak, shape (frames, peaks).
    """

    directions: FloatArray
    mass: FloatArray
    distinctness: FloatArray
    speech_probability: FloatArray


def get_centroid_radius(mesh: Mesh) -> float:
    """Return the radius, in radians, over which a peak's centroid is computed on `mesh`."""
    return math.hypot(_CENTROID_RADIUS, _MARGIN_STEPS * mesh.step)


def extract_peaks(
    mesh: Mesh, count_map: FloatArray, max_peaks: int, speech_map: FloatArray | None = None
) -> Peaks:
    """Extract peaks greedily by mean shift, subtracting each from the map.

    Args:
        mesh: The map's points.
        count_map: Expected source count per direction, shape (frames, points).
        max_peaks: Number of peaks per frame.
        speech_map: Probability of speech per direction, in the same shape. Without it, the peaks have NaN.
    """
    points, smoothing = _build_tables(mesh)
    maps = np.zeros((3, len(count_map), points.shape[1]), np.float32)
    maps[0, :, : count_map.shape[1]] = count_map
    maps[1, :, : count_map.shape[1]] = 0 if speech_map is None else speech_map
    peaks = np.empty((len(count_map), max_peaks, 6))
    radii = get_centroid_radius(mesh), math.hypot(_MASS_RADIUS, _MARGIN_STEPS * mesh.step)
    _extract_peaks(maps[0], maps[1], maps[2], points, smoothing, *radii, mesh.kind == "flat", peaks)
    if speech_map is None:
        peaks[..., 5] = np.nan
    return Peaks(peaks[..., :3], peaks[..., 3], peaks[..., 4], peaks[..., 5])


@lru_cache(8)
def _build_tables(mesh: Mesh) -> tuple[FloatArray, FloatArray]:
    """Return the coordinates (3, padded points) and the smoothing kernel (points, padded points)."""
    width = max(_PEAK_WIDTH, 0.6 * mesh.step)
    return pad_points(mesh.points.T), pad_points(
        compute_gaussian(mesh.compute_squared_distances(mesh.points), width)
    )


@compile_kernel(**IN_PLACE)
def _apply_window(
    counts: FloatArray,
    points: FloatArray,
    center: FloatArray,
    radius: float,
    is_flat: bool,
    output: FloatArray,
) -> float:
    """Write `counts` under the window exp(-(distance / `radius`)^4) to `output`, and return their sum."""
    total = broadcast(0)
    for point in range(0, len(counts), LANE_COUNT):
        x = load(points, (0, point)) - center[0]
        y = load(points, (1, point)) - center[1]
        z = load(points, (2, point)) - center[2]
        scaled = (x * x + y * y + z * z * (FLAT_Z_WEIGHT if is_flat else 1.0)) * (1 / (radius * radius))
        values = load(counts, (point,)) * exp(maximum(0 - scaled * scaled, -30))
        store(output, (point,), values)
        total = total + values
    return reduce_sum(total) + 1e-12


@compile_kernel(**IN_PLACE)
def _compute_dot_product(first: FloatArray, second: FloatArray) -> float:
    total = broadcast(0)
    for point in range(0, len(first), LANE_COUNT):
        total = total + load(first, (point,)) * load(second, (point,))
    return reduce_sum(total)


@compile_kernel(
    "void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f8, f8, b1, f8[:, :, ::1])", **IN_PLACE
)
def _extract_peaks(
    count_maps: FloatArray,
    speech_maps: FloatArray,
    scratch: FloatArray,
    points: FloatArray,
    smoothing: FloatArray,
    centroid_radius: float,
    mass_radius: float,
    is_flat: bool,
    peaks: FloatArray,
) -> None:
    """Write the fields of `Peaks` to the last axis of `peaks`. This consumes `count_maps`."""
    for frame in range(len(peaks)):
        counts = count_maps[frame]
        local = scratch[frame]
        for index in range(peaks.shape[1]):
            peak = peaks[frame, index]
            best_point = 0
            best_sum = max_count = 0.0
            for point in range(len(smoothing)):
                max_count = max(max_count, counts[point])
            for point in range(len(smoothing)):
                if counts[point] > _MIN_SEED_RATIO * max_count:
                    smoothed = _compute_dot_product(counts, smoothing[point])
                    if smoothed > best_sum:
                        best_point = point
                        best_sum = smoothed
            for axis in range(3):
                peak[axis] = points[axis, best_point]
            for _ in range(3):
                _apply_window(counts, points, peak, centroid_radius, is_flat, local)
                for axis in range(3):
                    peak[axis] = _compute_dot_product(local, points[axis]) + 1e-12 * peak[axis]
                norm = math.sqrt(peak[0] * peak[0] + peak[1] * peak[1] + peak[2] * peak[2])
                for axis in range(3):
                    peak[axis] /= norm
            mass = 0.0
            for ring in range(2):
                total = _apply_window(
                    counts, points, peak, mass_radius if ring else centroid_radius, is_flat, local
                )
                if not ring:
                    peak[5] = _compute_dot_product(local, speech_maps[frame]) / total
                removed = min(total, 1 - mass)
                for point in range(0, len(counts), LANE_COUNT):
                    store(
                        counts, (point,), load(counts, (point,)) - load(local, (point,)) * (removed / total)
                    )
                mass += removed
            peak[3] = mass
            overlap = 0.0
            for earlier in range(index):
                squared_distance = 0.0
                for axis in range(3):
                    difference = peak[axis] - peaks[frame, earlier, axis]
                    squared_distance += difference * difference * (0.1 if is_flat and axis == 2 else 1.0)
                scaled = squared_distance / (_DUPLICATE_RADIUS * _DUPLICATE_RADIUS)
                overlap = max(overlap, math.exp(-min(scaled * scaled, 30.0)))
            peak[4] = 1 - _DUPLICATE_DISCOUNT * overlap
