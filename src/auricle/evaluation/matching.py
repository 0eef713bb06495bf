"""Per-frame assignment of estimates to true sources."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from auricle.arraytypes import FloatArray, IntArray
from auricle.datasets.labels import Truth
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAMES_PER_SECOND, time_to_frame
from auricle.geometry.coverage import Coverage
from auricle.geometry.directions import from_angles, to_angles
from auricle.results.tracks import Tracks

HIT_DEG = 15.0  # Maximum error of a hit.
MISS_ERROR_DEG = 180.0  # The error assigned to a source without an estimate.
_MAX_PAUSE_FRAMES = 2 * FRAMES_PER_SECOND  # A track change across a longer pause is not a switch.


class Matches(NamedTuple):
    """The assignment for one recording.

    Attributes:
        errors_deg: The error of each true source in each frame, shape (labels,).
        worst_deg: The maximum error of each frame that has a source, shape (frames,).
        estimate_count: Number of estimates, including those in silent frames.
        switch_count: How often a source's hit was on another track than its previous hit.
    """

    errors_deg: FloatArray
    worst_deg: FloatArray
    estimate_count: int
    switch_count: int


def match_tracks(truth: Truth, tracks: Tracks) -> Matches:
    """Assign `tracks` to `truth`, maximizing the hits and then minimizing the total error."""
    coverage = tracks.array.coverage
    azimuth = np.nan_to_num(tracks.azimuth_deg, nan=float(to_angles(coverage.axes[1])[0]))
    estimated = from_angles(azimuth, np.nan_to_num(tracks.elevation_deg))
    estimated_frames = time_to_frame(np.nan_to_num(tracks.time_s))
    frames, starts = np.unique(truth.frames, return_index=True)
    errors = np.full(len(truth.frames), MISS_ERROR_DEG)
    assigned_tracks = np.zeros(len(truth.frames), int)
    true_spans = zip(starts, np.searchsorted(truth.frames, frames, "right"))
    estimated_spans = zip(*(np.searchsorted(estimated_frames, frames, side) for side in ("left", "right")))
    true = project_observable(truth.directions, coverage)
    estimated = project_observable(estimated, coverage)
    for (start, stop), (first, last) in zip(true_spans, estimated_spans):
        costs = np.degrees(np.arccos(np.clip(true[start:stop] @ estimated[first:last].T, -1, 1)))
        rows, columns = linear_sum_assignment(costs + 1e4 * (costs > HIT_DEG))
        errors[start + rows] = costs[rows, columns]
        assigned_tracks[start + rows] = tracks.track[first + columns]
    hits = errors <= HIT_DEG
    switches = _count_switches(truth.frames[hits], truth.sources[hits], assigned_tracks[hits])
    return Matches(errors, np.maximum.reduceat(errors, starts), len(tracks), switches)


def project_observable(directions: FloatArray, coverage: Coverage) -> FloatArray:
    """Map `directions` (n, 3) to unit vectors between which the angle is the error that is scored.

    That is the angle to the axis for a line, the in-plane angle for a flat array, and otherwise the
    great-circle angle.
    """
    if coverage.kind == "line":
        return coverage.fold(directions)
    return normalize(directions @ coverage.observable_axes.T + 1e-12)


def _count_switches(frames: IntArray, sources: IntArray, tracks: IntArray) -> int:
    order = np.lexsort((frames, sources))
    is_continuation = (np.diff(sources[order]) == 0) & (np.diff(frames[order]) <= _MAX_PAUSE_FRAMES)
    return int(np.count_nonzero(is_continuation & (np.diff(tracks[order]) != 0)))
