"""Discovery of labelled recordings in Auricle's format, LOCATA or DCASE."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from auricle.datasets import dcase, locata
from auricle.datasets.label_files import read_truth
from auricle.datasets.recording import Recording, probe_audio
from auricle.errors import InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.loading import load_array
from auricle.io import AUDIO_SUFFIXES

_TRUTH_SUFFIX = ".truth.csv"


def find_recordings(directory: Path, only: Sequence[str] = ()) -> list[Recording]:
    """Find the labelled recordings in a directory tree.

    Args:
        directory: The root.
        only: Names of subdirectories or DCASE formats that a recording's path must contain. Names at the same
            depth, such as task1 and task2, are alternatives.

    Returns:
        The recordings, sorted by path.

    Raises:
        InputError: No recording matches, or a file is missing or malformed.
    """
    if not directory.is_dir():
        raise InputError(
            f"{directory} is not a directory; name one with array.json, NAME.wav and NAME{_TRUTH_SUFFIX}"
        )
    listing = _list_files(directory)
    files = [file for directory_files in listing.values() for file in directory_files]
    if not any(file.name.lower() == "array.json" for file in files):
        for corpus in (locata, dcase):
            if paths := corpus.find_audio_paths(files):
                return [corpus.read_recording(path) for path in _filter_paths(paths, directory, only)]
    recordings = {recording.path: recording for recording in _read_labelled_directories(directory, listing)}
    return [recordings[path] for path in _filter_paths(list(recordings), directory, only)]


def _list_files(directory: Path) -> dict[Path, list[Path]]:
    """Return the visible files of each directory, with parents before their subdirectories."""
    listing = {}
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        listing[Path(parent)] = [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return listing


def _filter_paths(paths: list[Path], directory: Path, only: Sequence[str]) -> list[Path]:
    """Apply `only`; see `find_recordings`."""
    names = {
        path: [re.sub("_(dev|eval)$", "", part.lower()) for part in path.relative_to(directory).parts]
        for path in paths
    }
    names_by_depth = defaultdict(set)
    for name in map(str.lower, only):
        depths = [parts.index(name) for parts in names.values() if name in parts]
        if not depths:
            raise InputError(
                f"no recording in {directory} is in a directory named {name}; remove it from --only"
            )
        names_by_depth[depths[0]].add(name)
    selected = [
        path
        for path in paths
        if all(alternatives.intersection(names[path]) for alternatives in names_by_depth.values())
    ]
    if not selected:
        raise InputError(f"no recording in {directory} belongs to all of {format_list(only)}; name fewer")
    return selected


def _read_labelled_directories(directory: Path, listing: dict[Path, list[Path]]) -> list[Recording]:
    """Read Auricle's format. Each recording uses the nearest `array.json` beside or above it."""
    recordings: list[Recording] = []
    arrays: dict[Path, Array | None] = {}
    for current_directory, files in listing.items():
        array_paths = [file for file in files if file.name.lower() == "array.json"]
        array = load_array(array_paths[0]) if array_paths else arrays.get(current_directory.parent)
        arrays[current_directory] = array
        truths = {
            file.name.lower().removesuffix(_TRUTH_SUFFIX): file
            for file in files
            if file.name.lower().endswith(_TRUTH_SUFFIX)
        }
        if truths and not array:
            raise InputError(f"{current_directory} has no array.json; add one that describes the array")
        for file in files:
            if array and file.suffix.lower() in AUDIO_SUFFIXES:
                if not (truth := truths.pop(file.stem.lower(), None)):
                    raise InputError(
                        f"{file} has no {file.stem}{_TRUTH_SUFFIX} of its own; add one or move it away"
                    )
                matched_array, duration_s = probe_audio(file, array)
                recordings.append(Recording(file, matched_array, duration_s, read_truth(truth, duration_s)))
        for truth in truths.values():
            raise InputError(f"{truth} has no recording beside it; add one or move it away")
    if not recordings:
        raise InputError(
            f"{directory} holds no labelled recordings: array.json, NAME.wav and NAME{_TRUTH_SUFFIX}"
        )
    return recordings
