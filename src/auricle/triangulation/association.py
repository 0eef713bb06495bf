"""The grouping of several arrays' rays by source."""

from itertools import combinations, pairwise

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.triangulation.envelopes import Envelopes
from auricle.triangulation.rays import Rays, intersect_rays

_MAX_MISFIT = 25.0
_MISFIT_WEIGHT = 0.015  # Relative to the correlation of two envelopes.
_MIN_SCORE = 0.3
_SAME_TRACKS_WEIGHT = 0.15  # For two tracks that were one source within the last second.
_SAME_TRACKS_FRAMES = 10
_PAIRS_PER_BATCH = 4096


def group_rays(rays: Rays, envelopes: list[Envelopes]) -> IntArray:
    """Return each source's ray per array, or -1, in each frame, shape (groups, arrays).

    Args:
        rays: Of all arrays, in the order of their frames.
        envelopes: Of each array.
    """
    edges = np.flatnonzero(np.diff(rays.frames, prepend=-1, append=-1)).tolist()
    stations = rays.stations.tolist()
    pairs = np.array(
        [
            pair
            for start, stop in pairwise(edges)
            for pair in combinations(range(start, stop), 2)
            if stations[pair[0]] != stations[pair[1]]
        ],
        int,
    ).reshape(-1, 2)
    scores = np.concatenate(
        [
            _score_pairs(rays, envelopes, batch)
            for batch in np.array_split(pairs, len(pairs) // _PAIRS_PER_BATCH + 1)
        ]
    )
    groups: list[list[int]] = []
    last_frames: dict[tuple[int, ...], int] = {}
    frames = rays.frames[pairs[:, 0]]
    for start, stop in pairwise(np.flatnonzero(np.diff(frames, prepend=-1, append=-1))):
        links = {}
        keys = {}
        for (first, second), score in zip(pairs[start:stop].tolist(), scores[start:stop].tolist()):
            key = keys[first, second] = (
                stations[first],
                rays.tracks[first],
                stations[second],
                rays.tracks[second],
            )
            is_recent = frames[start] - last_frames.get(key, -np.inf) <= _SAME_TRACKS_FRAMES
            links[first, second] = score + _SAME_TRACKS_WEIGHT * is_recent
        for members in _cluster_links(links):
            last_frames |= {keys[pair]: frames[start] for pair in combinations(members, 2)}
            by_station = {stations[member]: member for member in members}
            groups.append([by_station.get(station, -1) for station in range(len(envelopes))])
    return np.array(groups, int).reshape(-1, len(envelopes))


def _score_pairs(rays: Rays, envelopes: list[Envelopes], pairs: IntArray) -> FloatArray:
    """Return the correlation of the envelopes less a penalty for rays that miss each other."""
    selected = rays.select(pairs)
    patterns = np.zeros((*pairs.shape, Envelopes.PATTERN_SIZE), np.float32)
    for station, station_envelopes in enumerate(envelopes):
        mask = selected.stations == station
        patterns[mask] = station_envelopes.get_patterns(selected.tracks[mask], selected.frames[mask])
    misfits = intersect_rays(selected, np.ones(pairs.shape)).misfits
    scores = np.vecdot(patterns[:, 0], patterns[:, 1]) - _MISFIT_WEIGHT * misfits
    return np.where(misfits < _MAX_MISFIT, scores, -np.inf)


def _cluster_links(links: dict[tuple[int, int], float]) -> list[list[int]]:
    """Join rays, best link first, while all links within a group exist and are good on average."""
    clusters: dict[int, list[int]] = {}
    for first, second in sorted(links, key=links.__getitem__, reverse=True):
        left, right = (clusters.get(member, [member]) for member in (first, second))
        scores = [links.get((min(a, b), max(a, b)), -np.inf) for a in left for b in right]
        if sum(scores) > _MIN_SCORE * len(scores):
            clusters |= dict.fromkeys(left + right, sorted(left + right))
    return [members for member, members in clusters.items() if member == members[0]]
