"""The geometry and channel map of an ODAS configuration (libconfig syntax)."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.directions import build_rotation_matrix
from auricle.geometry.formats.description import build_array
from auricle.geometry.steering import OpenSteering
from auricle.io.text import read_text

_TOKEN = re.compile(r'(?:#|//)[^\n]*|/\*.*?(?:\*/|\Z)|("[^"\n]*"|[=:{}()\[\]]|[\w.+-]+)', re.DOTALL)
_MAX_DEPTH = 16
_HALF_TURNS_DEG = (0.0, 0.0, 180.0), (180.0, 0.0, 0.0), (0.0, 180.0, 0.0)


def read_array(path: Path) -> Array:
    """Read the ODAS configuration at `path`."""
    settings = parse_settings(read_text(path))
    positions = settings["general.mics.mu"]
    if not positions:
        raise InputError("an ODAS configuration needs general.mics, with mu = (x, y, z) for each microphone")
    candidates = {
        "channels": settings["mapping.map"],
        "channel_count": settings["raw.nchannels"],
        "speed_of_sound": settings["general.speedofsound.mu"],
    }
    fields = {key: values[-1] for key, values in candidates.items() if values}
    array = build_array({"positions": positions, **fields}, path.parent)
    try:
        facing = np.array(settings["general.mics.direction"], float).reshape(-1, 3).sum(axis=0)
    except ValueError:
        raise InputError("each direction in general.mics needs three numbers") from None
    return _face_towards(array, facing / len(positions))


def _face_towards(array: Array, facing: FloatArray) -> Array:
    """Make a line or a flat array report the side of the vector `facing`. Its microphones do not move."""
    coverage = array.coverage
    if coverage.kind not in ("line", "flat") or coverage.axes[len(coverage.observable_axes)] @ facing > -0.5:
        return array
    for rotation_deg in _HALF_TURNS_DEG:
        positions = array.positions @ build_rotation_matrix(*rotation_deg)
        turned = replace(array, steering=OpenSteering(positions.round(9)), rotation_deg=rotation_deg)
        if turned.coverage.axes[len(coverage.observable_axes)] @ facing > 0.5:
            return turned
    raise InputError("the direction of its microphones cannot be applied; give a JSON file with rotation_deg")


def parse_settings(text: str) -> defaultdict[str, list[list[str]]]:
    """Return the values of every assignment, keyed by lower-case dotted name."""
    tokens = [token for token in _TOKEN.findall(text) if token]
    settings: defaultdict[str, list[list[str]]] = defaultdict(list)
    scopes: list[tuple[str, list[str]]] = [("", [])]
    assignment = None
    for token, next_token in zip(tokens, [*tokens[1:], ""]):
        if token in ("=", ":"):
            continue
        if next_token in ("=", ":"):
            name = f"{scopes[-1][0]}.{token.lower()}".lstrip(".")
            assignment = name, list[str]()
            settings[name].append(assignment[1])
            continue
        if token in "{([":
            scopes.append(assignment or scopes[-1])
        elif token in "})]":
            scopes.pop()
        else:
            (assignment or scopes[-1])[1].append(token)
        assignment = None
        if not 0 < len(scopes) <= _MAX_DEPTH:
            break
    if len(scopes) != 1:
        raise InputError(f"its brackets are unbalanced or nested more than {_MAX_DEPTH} deep")
    return settings
