"""Accuracy and detection metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.evaluation.matching import HIT_DEG, Matches

GATE_DEG = 10.0


class Scores(NamedTuple):
    """Rates in percent and errors in degrees. A value is None if it has no observations."""

    frames: int  # Frames with a source. A static recording is one frame.
    acc5: float | None  # Frames in which every source has an estimate within 5 degrees.
    acc10: float | None
    acc15: float | None
    source_acc5: float | None  # Counts each source of each frame separately.
    source_acc10: float | None
    source_acc15: float | None
    mae: float | None  # Over all sources. A source without an estimate counts as 180.
    rmse: float | None
    gated_mae: float | None  # Over the errors of at most 10 degrees.
    gated_rmse: float | None
    misses: float | None  # Sources without an estimate within 15 degrees.
    false_alarms: float | None  # Estimates without a source within 15 degrees, relative to the sources.
    f15: float | None
    switches: float | None  # Track changes per 100 hits.


def compute_scores(recordings: Sequence[Matches]) -> Scores:
    """Pool the matches of `recordings`, with equal weight for every frame."""
    errors = np.concatenate([matches.errors_deg for matches in recordings])
    worst = np.concatenate([matches.worst_deg for matches in recordings])
    estimates = sum(matches.estimate_count for matches in recordings)
    switches = sum(matches.switch_count for matches in recordings)
    hits = int(np.count_nonzero(errors <= HIT_DEG))
    accuracies = [
        _compute_percent(int(np.sum(frame_errors <= limit)), len(frame_errors))
        for frame_errors in (worst, errors)
        for limit in (5, 10, 15)
    ]
    error_statistics = [*_compute_mean_and_rms(errors), *_compute_mean_and_rms(errors[errors <= GATE_DEG])]
    detection = [
        _compute_percent(len(errors) - hits, len(errors)),
        _compute_percent(estimates - hits, len(errors)),
        _compute_percent(2 * hits, estimates + len(errors)),
        _compute_percent(switches, hits),
    ]
    return Scores(len(worst), *accuracies, *error_statistics, *detection)


def _compute_percent(count: int, total: int) -> float | None:
    return 100 * count / total if total else None


def _compute_mean_and_rms(errors: FloatArray) -> tuple[float | None, float | None]:
    return (float(errors.mean()), float(np.sqrt(np.mean(errors**2)))) if len(errors) else (None, None)
