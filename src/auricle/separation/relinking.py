"""Repair of track ids where two sources meet, with the hindsight that a whole recording gives.

Near each other, two sources give one peak. A tracker then often lets them bounce, where they far more often
pass each other, or gives one of them a new id.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.geometry.directions import wrap_deg
from auricle.results.columns import TrackColumns
from auricle.results.tracks import Tracks

_MEETING_DEG = 12.0
_APART_DEG = 20.0
_MAX_ELEVATION_DIFFERENCE_DEG = 20.0
_MAX_HIDDEN_S = 3.0
_MIN_ROW_COUNT = 8


def relink_tracks(tracks: Tracks) -> Tracks:
    """Return `tracks` with the same rows, under ids that follow each source through meetings."""
    if len(tracks.ids) < 2 or np.isnan(tracks.time_s).any() or np.isnan(tracks.azimuth_deg).any():
        return tracks
    order = np.argsort(tracks.track, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(tracks.track[order])) + 1)
    rows: dict[int, IntArray] = {
        int(tracks.track[group[0]]): group for group in groups if len(group) >= _MIN_ROW_COUNT
    }
    _join_fragments(tracks, rows)
    for first, second in combinations(rows, 2):
        for time_s in _find_bounces_s(tracks, rows[first], rows[second]):
            (head, tail), (other_head, other_tail) = (
                np.split(rows[track], [np.searchsorted(tracks.time_s[rows[track]], time_s)])
                for track in (first, second)
            )
            rows[first] = np.append(head, other_tail)
            rows[second] = np.append(other_head, tail)
    ids = tracks.track.copy()
    for track, indices in rows.items():
        ids[indices] = track
    order = np.lexsort((ids, tracks.time_s))
    columns: dict[str, Any] = {
        name: getattr(tracks, name)[order] for name in TrackColumns.__dataclass_fields__
    }
    columns["track"] = ids[order]
    return replace(tracks, **columns)


def _join_fragments(tracks: Tracks, rows: dict[int, IntArray]) -> None:
    """Continue in `rows` each track that ends beside another by one that soon starts beside the same."""

    def find_neighbors(row: int) -> set[int]:
        nearby = slice(*np.searchsorted(tracks.time_s, tracks.time_s[row] + np.array([-0.5, 0.5])))
        is_near = np.abs(wrap_deg(tracks.azimuth_deg[nearby] - tracks.azimuth_deg[row])) < 1.5 * _APART_DEG
        return set(tracks.track[nearby][is_near].tolist()) - {int(tracks.track[row])}

    for earlier, later in combinations(list(rows), 2):
        if earlier in rows and later in rows:
            last, first = rows[earlier][-1], rows[later][0]
            is_hidden = 0 < tracks.time_s[first] - tracks.time_s[last] < _MAX_HIDDEN_S
            if is_hidden and find_neighbors(last) & find_neighbors(first):
                rows[earlier] = np.append(rows[earlier], rows.pop(later))


def _find_bounces_s(tracks: Tracks, first: IntArray, second: IntArray) -> list[float]:
    """Return the times at which the tracks with the rows `first` and `second` meet, and part as they came."""
    start_s = max(tracks.time_s[first[0]], tracks.time_s[second[0]])
    end_s = min(tracks.time_s[first[-1]], tracks.time_s[second[-1]])
    if start_s >= end_s:
        return []
    time_s = np.union1d(tracks.time_s[first], tracks.time_s[second])
    time_s = time_s[(start_s <= time_s) & (time_s <= end_s)]

    def compute_difference_deg(angles_deg: FloatArray) -> FloatArray:
        paths = [
            np.interp(time_s, tracks.time_s[rows], np.unwrap(angles_deg[rows], period=360))
            for rows in (first, second)
        ]
        return wrap_deg(paths[0] - paths[1])

    offsets_deg = compute_difference_deg(tracks.azimuth_deg)
    heights_deg = compute_difference_deg(np.nan_to_num(tracks.elevation_deg))
    apart = np.flatnonzero(np.abs(offsets_deg) > _APART_DEG)
    bounces_s = []
    for gap in np.flatnonzero(np.diff(apart) > 1):
        before, after = apart[gap : gap + 2]
        closest = before + np.abs(offsets_deg[before:after]).argmin()
        if (
            offsets_deg[before] * offsets_deg[after] > 0
            and abs(offsets_deg[closest]) < _MEETING_DEG
            and abs(heights_deg[closest]) < _MAX_ELEVATION_DIFFERENCE_DEG
        ):
            bounces_s.append(float(time_s[closest]))
    return bounces_s
