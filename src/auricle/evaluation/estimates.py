"""Scoring of directions that another tool has written to CSV files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from auricle.datasets.label_files import read_labels
from auricle.datasets.labels import Label, build_truth, find_label_frame
from auricle.datasets.recording import Recording
from auricle.dsp.spectrogram import Spectrogram
from auricle.dsp.timebase import count_frames, frame_to_time
from auricle.errors import InputError, prefix_errors
from auricle.evaluation.scoring import Evaluation
from auricle.geometry.directions import to_angles
from auricle.results.tracks import Tracks


def score_estimates(recordings: Sequence[Recording], root: Path, estimates_directory: Path) -> Evaluation:
    """Score `estimates_directory`/PATH.csv for each of `recordings`, whose audio is `root`/PATH.wav."""
    evaluation = Evaluation()
    for recording in recordings:
        path = estimates_directory / recording.path.relative_to(root).with_suffix(".csv")
        if not path.is_file():
            raise InputError(f"{path} is missing; for a recording without estimates, write only the header")
        with prefix_errors(path):
            evaluation.add_tracks(recording, _read_tracks(path, recording))
    return evaluation


def _read_tracks(path: Path, recording: Recording) -> Tracks:
    labels = _select_central_labels(read_labels(path, recording.duration_s))
    if recording.truth.static and any(label.time_s is not None for _, label in labels):
        raise InputError("the truth has no times; give one row per source, with an empty time_s")
    estimates = build_truth(labels, recording.duration_s)
    frames = estimates.frames
    rows = np.arange(len(frames))
    if estimates.static and not recording.truth.static:
        frames, rows = np.divmod(np.arange(count_frames(recording.duration_s) * len(rows)), len(rows))
    azimuth_deg, elevation_deg = to_angles(estimates.directions[rows])
    return Tracks(
        time_s=frame_to_time(frames),
        track=estimates.sources[rows] + 1,
        azimuth_deg=azimuth_deg,
        elevation_deg=elevation_deg,
        confidence=np.ones(len(rows)),
        duration_s=recording.duration_s,
        method=path.parent.name,
        array=recording.array,
        spectrogram=Spectrogram(np.zeros((0, 0)), 0, recording.duration_s),
    )


def _select_central_labels(labels: list[tuple[int, Label]]) -> list[tuple[int, Label]]:
    """Of a track's several estimates in one frame, keep that nearest to the frame's center."""
    untimed = []
    best: dict[tuple[int, int], tuple[float, int, Label]] = {}
    for line, label in labels:
        if label.time_s is None:
            untimed.append((line, label))
            continue
        frame = find_label_frame(label.time_s)
        entry = abs(label.time_s - frame_to_time(frame)), line, label
        best[frame, label.source] = min(entry, best.get((frame, label.source), entry))
    return untimed + [(line, label) for _, line, label in best.values()]
