"""Merging of candidates that several frames or bands give for one frame."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.coverage import Coverage
from auricle.methods.protocol import Candidates

_MERGE_DISTANCE = 0.2  # In observable direction cosines.
_SECOND_BEST_WEIGHT = 0.3  # Tempers the chance that one of many frames is confident by accident.


def merge_frames(frames: Candidates, coverage: Coverage) -> Candidates:
    """Reduce consecutive `frames` to one, with as many candidates as each has."""
    if len(frames.directions) == 1:
        return frames
    flat = [field.reshape(-1, *field.shape[2:]) for field in frames.get_candidate_fields()]
    rows = []
    for best, members in _find_clusters(flat[0], flat[1], coverage, frames.confidence.shape[1]):
        direction, confidence, *others = (field[best] for field in flat)
        if len(members) > 1:
            direction = normalize((flat[1][members] ** 4 + 1e-12) @ flat[0][members])
        second_best = flat[1][members[1]] if len(members) > 1 else 0
        confidence += _SECOND_BEST_WEIGHT * (second_best - confidence)
        rows.append((direction, confidence if len(members) else -1, *others))
    return Candidates._make([*(np.array([field]) for field in zip(*rows)), frames.maps.mean(axis=0)[None]])


def merge_sets(first: Candidates, second: Candidates, coverage: Coverage) -> Candidates:
    """Return the best distinct candidates of two results for one frame, and the sum of their maps."""
    flat = [
        np.concatenate(pair, axis=1)[0]
        for pair in zip(first.get_candidate_fields(), second.get_candidate_fields())
    ]
    clusters = _find_clusters(flat[0], flat[1], coverage, first.confidence.shape[1])
    # A talker whose fricatives reach the upper band stays a talker.
    indices = [
        next((index for index in members if index < first.confidence.shape[1] and flat[1][index] > 0.5), best)
        for best, members in clusters
    ]
    merged = Candidates._make([*(field[None, indices] for field in flat), first.maps + second.maps])
    return merged._replace(
        confidence=np.where([len(members) for _, members in clusters], merged.confidence, -1)
    )


def _find_clusters(
    directions: FloatArray, confidence: FloatArray, coverage: Coverage, count: int
) -> list[tuple[int, list[int]]]:
    """Return `count` pairs of a best index and its cluster, best first. Surplus clusters are empty."""
    points = directions @ coverage.observable_axes.T
    remaining = np.argsort(-confidence, kind="stable")[: np.count_nonzero(confidence >= 0)]
    clusters = []
    for _ in range(count):
        best = int(remaining[0]) if len(remaining) else 0
        is_member = np.linalg.norm(points[remaining] - points[best], axis=1) < _MERGE_DISTANCE
        clusters.append((best, remaining[is_member].tolist()))
        remaining = remaining[~is_member]
    return clusters
