"""One array's rows as constraints on a position, and the least-squares point of several."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import time_to_frame
from auricle.geometry.directions import from_angles
from auricle.results.tracks import Tracks
from auricle.triangulation.site import Station

_ANGLE_DEVIATION = np.radians(2.5)
_ELEVATION_FACTOR = (
    1.25  # A flat array observes the cosine of the elevation this much worse than the azimuth.
)
_ITERATION_COUNT = 8
_PRIOR_BASELINES = 3.0  # The deviation of the prior on a position, relative to the arrays' spread.
_HEIGHT_PRIOR_BASELINES = 0.3


class Rays(NamedTuple):
    """Rows in the site's frame. All fields have the same leading axes.

    Attributes:
        origins_m: The arrays' centers, shape (..., 3).
        directions: Unit vectors, shape (..., 3).
        precisions: Map a direction's error to deviations, along the observable axes only, shape (..., 3, 3).
        stations: Indices of the arrays, as `frames` and `tracks` are of the rows' frames and tracks.
    """

    origins_m: FloatArray
    directions: FloatArray
    precisions: FloatArray
    confidence: FloatArray
    stations: IntArray
    frames: IntArray
    tracks: IntArray

    def select(self, indices: IntArray | BoolArray) -> Rays:
        """Return the rays at `indices`."""
        return Rays._make(field[indices] for field in self)


class Fixes(NamedTuple):
    """The points where groups of rays meet.

    Attributes:
        positions_m: Shape (groups, 3).
        information: The inverse covariances, without the prior, shape (groups, 3, 3).
        misfits: The sums of the squared errors in deviations, shape (groups,).
    """

    positions_m: FloatArray
    information: FloatArray
    misfits: FloatArray


def build_rays(tracks: Tracks, station: Station, station_index: int) -> Rays:
    """Convert the rows `tracks` of the `station` at `station_index`."""
    coverage = tracks.array.coverage
    directions = from_angles(np.nan_to_num(tracks.azimuth_deg), np.nan_to_num(tracks.elevation_deg))
    if coverage.is_vertical_line:
        directions = coverage.lift(np.sin(np.radians(tracks.elevation_deg))[:, None])
    projector = coverage.observable_axes.T @ coverage.observable_axes
    precisions = np.tile(projector, (len(tracks), 1, 1))
    if coverage.kind in ("flat", "horizon"):
        radial = normalize(directions @ projector)
        share = 1 - 1 / _ELEVATION_FACTOR if coverage.kind == "flat" else 1
        precisions -= share * radial[:, :, None] * radial[:, None]
    return Rays(
        np.tile(station.position_m, (len(tracks), 1)),
        directions @ station.rotation.T,
        precisions @ station.rotation.T / _ANGLE_DEVIATION,
        tracks.confidence,
        np.full(len(tracks), station_index),
        time_to_frame(tracks.time_s),
        tracks.track,
    )


def intersect_rays(rays: Rays, weights: FloatArray) -> Fixes:
    """Fit a point to each group of `rays`, whose leading axes are those of `weights`: (groups, rays)."""
    centers_m = np.average(rays.origins_m, 1, np.broadcast_to(weights[..., None], rays.origins_m.shape))
    baselines_m = 2 * np.linalg.norm(rays.origins_m - centers_m[:, None], axis=2).max(axis=1)[:, None] + 0.01
    prior = (
        np.eye(3)
        / np.square(baselines_m * [_PRIOR_BASELINES, _PRIOR_BASELINES, _HEIGHT_PRIOR_BASELINES])[:, None]
    )
    # The start is the point nearest to the rays, in front of the arrays.
    projectors = weights[..., None, None] * (
        np.eye(3) - rays.directions[..., None] * rays.directions[..., None, :]
    )
    ahead_m = rays.origins_m + baselines_m[..., None] * rays.directions
    positions_m = _solve(
        projectors.sum(axis=1) + 1e-3 * np.eye(3),
        np.matvec(projectors + 1e-3 * np.eye(3) / weights.shape[1], ahead_m).sum(axis=1),
    )
    for iteration in range(_ITERATION_COUNT + 1):
        offsets_m = positions_m[:, None] - rays.origins_m
        distances_m = np.linalg.norm(offsets_m, axis=2, keepdims=True) + 1e-3
        units = offsets_m / distances_m
        precisions = weights[..., None, None] * rays.precisions
        errors = np.matvec(precisions, units - rays.directions)
        slopes = precisions @ (np.eye(3) - units[..., None] * units[..., None, :]) / distances_m[..., None]
        information = (slopes.mT @ slopes).sum(axis=1)
        if iteration < _ITERATION_COUNT:
            gradient = np.vecmat(errors, slopes).sum(axis=1) + np.matvec(prior, positions_m - centers_m)
            steps_m = -_solve(information + prior, gradient)
            limits_m = 0.5 * distances_m.min(axis=1)
            positions_m = positions_m + steps_m * limits_m / np.maximum(
                np.linalg.norm(steps_m, axis=1, keepdims=True), limits_m
            )
    # A ray along an axis that its array cannot observe has no error, so the side is tested too.
    is_behind = ((np.vecdot(units, rays.directions) < 0) & (weights > 0)).any(axis=1)
    return Fixes(positions_m, information, np.where(is_behind, np.inf, np.square(errors).sum(axis=(1, 2))))


def _solve(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
