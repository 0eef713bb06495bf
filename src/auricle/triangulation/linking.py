"""From groups of rays to smoothed tracks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.triangulation.rays import Fixes

_GATE_M = 0.6
_GATE_DEVIATIONS = 3.0
_MAX_SPEED_M = 0.15  # Per frame.
_MAX_TRAVEL_M = 1.0  # During a pause, for a source that no array's track continues.
_TIMEOUT_FRAMES = 6000
_MAX_TRACKS = 64
_SMOOTHING_FRAMES = 3.0
_SMOOTHING_ROWS = 8


@dataclass
class _Track:
    id: int
    position_m: FloatArray
    frame: int
    array_tracks: IntArray  # The latest id at each array, or 0.


def link_fixes(fixes: Fixes, frames: IntArray, array_tracks: IntArray) -> IntArray:
    """Return a track id for each of `fixes`.

    Args:
        fixes: In the order of their `frames`.
        frames: Shape (fixes,).
        array_tracks: Each array's track id, or 0, shape (fixes, arrays).
    """
    ids = np.zeros(len(frames), int)
    tracks: list[_Track] = []
    track_count = 0
    for start, stop in pairwise(np.flatnonzero(np.diff(frames, prepend=-1, append=-1))):
        frame = int(frames[start])
        tracks = [track for track in tracks if frame - track.frame < _TIMEOUT_FRAMES][-_MAX_TRACKS:]
        costs = [
            (cost, index, track_index)
            for index in range(start, stop)
            for track_index, track in enumerate(tracks)
            if (cost := _compute_cost(track, fixes, index, frame, array_tracks[index])) < 1
        ]
        matches: dict[int, int] = {}
        for _, index, track_index in sorted(costs):
            if index not in matches and track_index not in matches.values():
                matches[index] = track_index
        for index in range(start, stop):
            if index not in matches:
                track_count += 1
                tracks.append(_Track(track_count, fixes.positions_m[index], frame, array_tracks[index]))
            track = tracks[matches.get(index, -1)]
            track.position_m = (track.position_m + fixes.positions_m[index]) / 2
            track.frame = frame
            track.array_tracks = np.where(array_tracks[index], array_tracks[index], track.array_tracks)
            ids[index] = track.id
        tracks.sort(key=lambda track: track.frame)
    return ids


def smooth_fixes(fixes: Fixes, frames: IntArray, ids: IntArray) -> FloatArray:
    """Return the positions (fixes, 3), each averaged with its track's neighbors by their information."""
    order = np.lexsort((frames, ids))
    information = fixes.information + 1e-4 * np.eye(3)
    matrices = np.zeros_like(information)
    vectors = np.zeros_like(fixes.positions_m)
    for shift in range(-_SMOOTHING_ROWS, _SMOOTHING_ROWS + 1):
        indices = np.arange(len(order)) + shift
        others = order.take(indices, mode="clip")
        weights = np.exp(-0.5 * np.square((frames[others] - frames[order]) / _SMOOTHING_FRAMES))
        weights *= (ids[others] == ids[order]) & (indices >= 0) & (indices < len(order))
        matrices[order] += weights[:, None, None] * information[others]
        vectors[order] += weights[:, None] * np.matvec(information[others], fixes.positions_m[others])
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]


def _compute_cost(track: _Track, fixes: Fixes, index: int, frame: int, array_tracks: IntArray) -> float:
    """Return a value below 1 if the fix at `index` may continue `track`; lower is better."""
    offset_m = fixes.positions_m[index] - track.position_m
    shared_count = np.count_nonzero((array_tracks == track.array_tracks) & (array_tracks > 0))
    travel_m = _MAX_SPEED_M * (frame - track.frame)
    gate_m = _GATE_M + (travel_m if shared_count > 1 else min(travel_m, _MAX_TRAVEL_M))
    deviations = np.sqrt(max(offset_m @ fixes.information[index] @ offset_m, 0))
    return (
        float(min(np.linalg.norm(offset_m[:2]) / gate_m, deviations / _GATE_DEVIATIONS)) - 0.4 * shared_count
    )
