"""The direction and activity of each track at arbitrary times."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from auricle.arraytypes import FloatArray
from auricle.geometry.directions import from_angles
from auricle.results.tracks import Tracks

_MIN_ROW_COUNT = 5  # A shorter track is a fragment, and gets no audio.
_SMOOTHING_ROWS = 1.5
# A track may hold sound up to the first time from its nearest row, and is silent beyond the second.
ACTIVE_GAP_S = 0.5
SILENT_GAP_S = 0.9
_PAUSE_GAIN = 0.03
_PAUSE_WEIGHT = 1e-4


class SourcePath(NamedTuple):
    """The rows of one track.

    Attributes:
        time_s: Shape (rows,). It is NaN for a static source.
        bearings: Smoothed, from `to_bearings`, shape (rows, 4).
    """

    time_s: FloatArray
    bearings: FloatArray

    def sample_bearings(self, time_s: FloatArray) -> FloatArray:
        """Return the bearings at `time_s`, shape (times, 4)."""
        known_s = np.nan_to_num(self.time_s)
        return np.column_stack([np.interp(time_s, known_s, axis) for axis in self.bearings.T])

    def compute_gaps_s(self, time_s: FloatArray) -> FloatArray:
        """Return the time from each of `time_s` to the nearest row. A static source is always active."""
        after = np.searchsorted(self.time_s, time_s)
        neighbors_s = self.time_s.take([after - 1, after], mode="clip")
        return np.nan_to_num(np.abs(neighbors_s - time_s).min(axis=0))


def to_bearings(azimuth_deg: FloatArray, elevation_deg: FloatArray, distance_m: FloatArray) -> FloatArray:
    """Return the direction vectors with 1 / distance appended, shape (..., 4). Unknown values are NaN."""
    directions = from_angles(np.nan_to_num(azimuth_deg), np.nan_to_num(elevation_deg))
    return np.concatenate([directions, np.nan_to_num(1 / distance_m)[..., None]], axis=-1)


def extract_paths(tracks: Tracks) -> dict[int, SourcePath]:
    """Return the path of each of `tracks` that is not a fragment, by track id."""
    bearings = to_bearings(tracks.azimuth_deg, tracks.elevation_deg, tracks.distance_m)
    paths = {}
    for track in tracks.ids:
        mask = tracks.track == track
        if mask.sum() >= _MIN_ROW_COUNT or np.isnan(tracks.time_s[mask]).all():
            smoothed = gaussian_filter1d(bearings[mask], _SMOOTHING_ROWS, axis=0, mode="nearest")
            paths[track] = SourcePath(tracks.time_s[mask], smoothed)
    return paths


def compute_activity(gaps_s: FloatArray) -> FloatArray:
    """Return the prior weights (steps, sources + 1) of the sources, given their `gaps_s`, and of noise."""
    weights = np.where(gaps_s <= ACTIVE_GAP_S, 1, _PAUSE_WEIGHT)
    return np.pad(weights, ((0, 0), (0, 1)), constant_values=1).astype(np.float32)


def compute_gates(gaps_s: FloatArray) -> FloatArray:
    """Return the output gain at each of `gaps_s`, the times from a track's nearest row."""
    return np.select([gaps_s <= ACTIVE_GAP_S, gaps_s < SILENT_GAP_S], [1, _PAUSE_GAIN]).astype(np.float32)
