"""The site file: where several arrays stand."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.errors import InputError, format_list, prefix_errors
from auricle.geometry.array import Array, compute_pairwise_distances
from auricle.geometry.directions import build_rotation_matrix
from auricle.geometry.formats.description import build_array, parse_numbers, read_json
from auricle.geometry.loading import load_array

_KEYS = "array", "position_m", "rotation_deg", "name", "comment"
_ARRAY_COUNTS = range(2, 17)
_BASELINES_M = 0.2, 1000

type SiteSpec = str | os.PathLike[str] | dict[str, Any]


class Station(NamedTuple):
    """One array of a site.

    Attributes:
        array: Its microphones.
        position_m: Of its center, shape (3,).
        rotation: From the frame in which it reports directions to the site's, shape (3, 3).
    """

    array: Array
    position_m: FloatArray
    rotation: FloatArray


def load_site(spec: SiteSpec) -> list[Station]:
    """Load `spec`, a JSON file or its content. Array files are relative to that file."""
    if isinstance(spec, dict):
        return _build_stations(spec, Path())
    path = Path(spec).expanduser()
    with prefix_errors(path):
        if not path.is_file():
            raise InputError("there is no such site file")
        return _build_stations(read_json(path), path.parent)


def _build_stations(document: Any, directory: Path) -> list[Station]:
    entries = document.get("arrays") if isinstance(document, dict) else None
    if not (isinstance(entries, list) and len(entries) in _ARRAY_COUNTS):
        raise InputError('a site needs "arrays", a list of 2 to 16 entries with "array" and "position_m"')
    stations = []
    for number, entry in enumerate(entries, 1):
        with prefix_errors(f"array {number}"):
            stations.append(_build_station(entry, directory))
    baseline_m = compute_pairwise_distances(np.array([station.position_m for station in stations])).max()
    if not _BASELINES_M[0] <= baseline_m <= _BASELINES_M[1]:
        raise InputError(
            f"the arrays must be 0.2 to 1000 m apart, got {baseline_m:g}; give position_m in metres"
        )
    return stations


def _build_station(entry: Any, directory: Path) -> Station:
    if not (isinstance(entry, dict) and {"array", "position_m"} <= entry.keys()):
        raise InputError('it needs the keys "array" and "position_m"')
    if unknown := entry.keys() - _KEYS:
        raise InputError(f"the key {min(unknown)!r} is unknown; use {format_list(_KEYS, 'or')}")
    spec = entry["array"]
    if isinstance(spec, dict):
        array = build_array(spec, directory)
    else:
        is_file = isinstance(spec, str) and os.path.isfile(directory / spec)  # noqa: PTH113 - Accepts any length.
        array = load_array(directory / spec if is_file else spec)
    angles_deg = parse_numbers(entry, "rotation_deg", float, 3) if "rotation_deg" in entry else (0, 0, 0)
    return Station(
        array, np.array(parse_numbers(entry, "position_m", float, 3)), build_rotation_matrix(*angles_deg)
    )
