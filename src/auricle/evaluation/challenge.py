"""The LOCATA challenge's measures, which use azimuth only and the corpus's time stamps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from auricle.arraytypes import BoolArray, FloatArray
from auricle.datasets.recording import Timeline
from auricle.dsp.timebase import time_to_frame
from auricle.geometry.directions import to_angles, wrap_deg
from auricle.results.tracks import Tracks

GATE_DEG = 30.0


class ChallengeScores(NamedTuple):
    """The observations of LOCATA's measures in one recording, which `average_challenge_scores` pools."""

    azimuth_error: list[float]  # Degrees, per activity period that has an assigned estimate.
    elevation_error: list[float]
    detection: list[float]  # Percent of the time stamps with an assigned estimate, per period.
    false_alarms_per_s: list[float]  # Unassigned estimates, counted at every time stamp.
    active_false_alarms_per_s: list[
        float
    ]  # The same, averaged over the periods in which any source is active.
    latency_s: list[float]  # Per source: the mean time from a period's start to its first estimate, if any.
    swaps_per_s: list[float]  # Per source: the mean over its periods.
    breaks_per_s: list[float]  # Likewise, of swaps and of detections that follow a miss.
    ospa: list[float]  # Degrees, of order 1 with the gate as cutoff, per time stamp with a source or track.


def sample_track_angles(tracks: Tracks, time_s: FloatArray) -> dict[int, FloatArray]:
    """Return each track's azimuth and elevation at `time_s`, shape (times, 2), NaN where inactive."""
    target_frames, frames = (time_to_frame(times) for times in (time_s, tracks.time_s))
    angles = {}
    for track in tracks.ids:
        mask = tracks.track == track
        by_frame = np.full((max(target_frames.max(), frames.max()) + 1, 2), np.nan)
        by_frame[frames[mask]] = np.column_stack([tracks.azimuth_deg[mask], tracks.elevation_deg[mask]])
        angles[track] = by_frame[target_frames]
    return angles


def compute_challenge_scores(timeline: Timeline, tracks: Tracks) -> ChallengeScores:
    """Score the `tracks` of one recording against its `timeline`, as the organizers' scorer does.

    The latency and, for several sources, the OSPA follow their definitions, from which that scorer departs.
    """
    time_s = timeline.time_s
    estimated = np.reshape(list(sample_track_angles(tracks, time_s).values()), (-1, len(time_s), 2)).swapaxes(
        0, 1
    )
    true = np.stack(to_angles(timeline.directions), axis=2)
    is_reported = ~np.isnan(estimated[..., 0])
    assigned = np.full(timeline.active.shape, -1)  # Each source's track index in `estimated`.
    is_swap = np.zeros(assigned.shape, bool)
    last_assigned = np.full(assigned.shape[1], -1)
    errors = np.full((*assigned.shape, 2), np.nan)
    ospa = []
    for index, is_active in enumerate(timeline.active):
        reported = np.flatnonzero(is_reported[index])
        distances = np.abs(wrap_deg(true[index, :, :1] - estimated[index, reported, 0]))
        if is_active.any() or len(reported):
            ospa.append(_compute_ospa(distances[is_active]))
        if is_active.any():  # Inactive sources then take tracks too.
            sources, columns = linear_sum_assignment(np.where(distances > GATE_DEG, 1e6, distances))
            is_gated = distances[sources, columns] <= GATE_DEG
            sources = sources[is_gated]
            reported = reported[columns[is_gated]]
            assigned[index, sources] = reported
            errors[index, sources] = np.abs(wrap_deg(true[index, sources] - estimated[index, reported]))
            is_swap[index, sources] = (last_assigned[sources] >= 0) & ~np.isin(reported, last_assigned)
            last_assigned[sources] = reported
    is_hit = assigned >= 0
    false_alarm_counts = is_reported.sum(axis=1) - is_hit.sum(axis=1)

    def compute_rate(counts: NDArray[Any], period: slice) -> float:
        return float(counts.sum() / np.ptp(time_s[period])) if len(time_s[period]) > 1 else np.nan

    scores = ChallengeScores(*([] for _ in ChallengeScores._fields))
    for source, is_active in enumerate(timeline.active.T):
        latencies_s = []
        swap_rates = []
        break_rates = []
        for period in _find_periods(is_active):
            hits = is_hit[period, source]
            swaps = is_swap[period, source]
            scores.azimuth_error.append(_compute_mean(errors[period, source, 0]))
            scores.elevation_error.append(_compute_mean(errors[period, source, 1]))
            scores.detection.append(100 * float(hits.mean()))
            latencies_s += (time_s[period][hits][:1] - time_s[period.start]).tolist()
            swap_rates.append(compute_rate(swaps, period))
            break_rates.append(compute_rate(np.append(swaps, hits[1:] & ~hits[:-1]), period))
        scores.latency_s.append(_compute_mean(latencies_s))
        scores.swaps_per_s.append(_compute_mean(swap_rates))
        scores.breaks_per_s.append(_compute_mean(break_rates))
    scores.false_alarms_per_s.append(compute_rate(false_alarm_counts, slice(None)))
    active_rates = [
        compute_rate(false_alarm_counts[period], period)
        for period in _find_periods(timeline.active.any(axis=1))
    ]
    scores.active_false_alarms_per_s.append(_compute_mean(active_rates))
    scores.ospa.extend(ospa)
    return scores


def average_challenge_scores(recordings: Sequence[ChallengeScores]) -> dict[str, float | None]:
    """Return each measure's mean over the observations of all `recordings`, or None if it has none."""
    means = (_compute_mean(np.concatenate(observations)) for observations in zip(*recordings))
    return {name: None if np.isnan(mean) else mean for name, mean in zip(ChallengeScores._fields, means)}


def _compute_ospa(distances: FloatArray) -> float:
    """Return the OSPA for `distances` in degrees, shape (sources, tracks)."""
    margins = np.maximum(GATE_DEG - distances, 0)
    return float(GATE_DEG - margins[linear_sum_assignment(-margins)].sum() / max(distances.shape))


def _find_periods(is_active: BoolArray) -> list[slice]:
    edges = np.flatnonzero(np.diff(is_active, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2)]


def _compute_mean(values: FloatArray | list[float]) -> float:
    """Return the mean of those `values` that are not NaN, or NaN if there are none."""
    valid = np.asarray(values)[~np.isnan(values)]
    return float(valid.mean()) if valid.size else np.nan
