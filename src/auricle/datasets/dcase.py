"""The directory layout of DCASE's localization tasks: foa_dev or mic_dev beside metadata_dev."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.datasets.labels import Label, build_truth
from auricle.datasets.numeric_tables import read_columns, read_header, read_rows
from auricle.datasets.recording import Recording, probe_audio
from auricle.dsp.timebase import count_frames, frame_to_time
from auricle.errors import InputError, prefix_errors
from auricle.geometry.directions import to_angles
from auricle.geometry.presets import load_preset
from auricle.io import AUDIO_SUFFIXES

_PRESETS = {"foa": "ambix", "mic": "dcase-mic"}
_AUDIO_DIRECTORY = re.compile(r"(foa|mic|stereo)(_dev|_eval)", re.IGNORECASE)


def find_audio_paths(files: list[Path]) -> list[Path]:
    """Return those of `files` that are DCASE recordings, except an evaluation split that has no labels."""
    roots = {file: _find_audio_directory(file) for file in files if file.suffix.lower() in AUDIO_SUFFIXES}
    paths = {file: root for file, root in roots.items() if root}
    labelled = [
        file
        for file, root in paths.items()
        if root.name.lower().endswith("_dev") or root.with_name("metadata_eval").is_dir()
    ]
    return labelled or list(paths)


def read_recording(path: Path) -> Recording:
    """Read the metadata of the DCASE recording at `path`."""
    root = _find_audio_directory(path)
    assert root
    format, split = root.name.lower().split("_")
    if format == "stereo":
        raise InputError(
            f"{root} holds the stereo audio of DCASE 2025, which has no time differences; use the foa or mic "
            "audio of STARSS23, from which it was made"
        )
    array, duration_s = probe_audio(path, load_preset(_PRESETS[format]))
    metadata = root.with_name(f"metadata_{split}") / path.absolute().relative_to(root).with_suffix(".csv")
    header = read_header(metadata)
    if "start_time" in header:  # 2019.
        events = read_columns(metadata, ["start_time", "end_time", "azi", "ele"])
        rows = _expand_events(events, duration_s)
    elif "azimuth" in header and "elevation" not in header:  # 2025.
        raise InputError(f"{metadata} has the labels of DCASE 2025, with no elevation; use those of STARSS23")
    else:
        rows = list(read_rows(metadata).items())
    with prefix_errors(metadata):
        return Recording(path, array, duration_s, build_truth(list(_parse_labels(rows)), duration_s), format)


def _expand_events(events: FloatArray, duration_s: float) -> list[tuple[int, list[float]]]:
    """Convert rows of start, end, azimuth and elevation to numbered rows per frame. An event is a source."""
    centers_s = frame_to_time(np.arange(count_frames(duration_s)))
    return [
        (index + 2, [frame, 0, index, azimuth, elevation])
        for index, (start_s, end_s, azimuth, elevation) in enumerate(events.tolist())
        for frame in range(*np.searchsorted(centers_s, [start_s, end_s]))
    ]


def _find_audio_directory(file: Path) -> Path | None:
    return next(
        (parent for parent in file.absolute().parents if _AUDIO_DIRECTORY.fullmatch(parent.name)), None
    )


def _parse_labels(rows: list[tuple[int, list[float]]]) -> Iterator[tuple[int, Label]]:
    """Yield line numbers and labels. The column count identifies the format of the challenge year.

    Simultaneous events from one direction, such as an actor's speech and claps, are one source.
    """
    sources: dict[tuple[float, ...], int] = {}
    occurrences: Counter[tuple[float, ...]] = Counter()  # Of each class and source number in a frame.
    occupied = set()
    column_count = max((len(row) for _, row in rows), default=0)
    for line, row in rows:
        if not (4 <= len(row) == column_count <= 7 and np.isfinite(row).all()):
            raise InputError(f"line {line} is not frame, class, source, azimuth, elevation; correct it")
        event = tuple(row[: 2 if len(row) == 4 else 3])
        frame, *name = event
        angles = to_angles(np.array(row[3:6])) if len(row) == 7 else row[len(event) :]
        azimuth = float(angles[0])
        elevation = float(angles[1])
        if abs(azimuth) > 360 or abs(elevation) > 90:
            raise InputError(f"line {line} has an angle out of range; give degrees")
        if (frame, azimuth % 360, elevation) in occupied:
            continue
        occupied.add((frame, azimuth % 360, elevation))
        occurrences[event] += 1
        source = sources.setdefault((*name, occurrences[event]), len(sources))
        yield line, Label(frame_to_time(frame), source, azimuth, elevation)
