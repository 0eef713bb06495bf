"""Named arrays: devices (one JSON file each in `devices/`), Ambisonics and parametric shapes."""

import difflib
import json
from functools import cache
from pathlib import Path

import numpy as np

from auricle.errors import InputError, format_list
from auricle.geometry.array import MAX_APERTURE_M, Array, check_microphone_count
from auricle.geometry.directions import from_angles
from auricle.geometry.steering import AmbisonicSteering
from auricle.io.text import normalize_name

_DEVICE_DIRECTORY = Path(__file__).parent / "devices"
_AMBISONICS = {"ambix": "Ambisonics, ACN order and SN3D gains", "fuma": "Ambisonics, Furse-Malham"}
SHAPES = {"pair": "pair:0.08", "line": "line:5:0.08", "circle": "circle:6:0.046"}


@cache
def list_preset_names() -> tuple[str, ...]:
    """Return the names of all presets, sorted."""
    return tuple(sorted([*_AMBISONICS, *(path.stem for path in _DEVICE_DIRECTORY.glob("*.json"))]))


@cache
def load_preset(name: str) -> Array:
    """Load the preset `name`, ignoring case. Raise InputError if it is unknown."""
    key = normalize_name(name)
    if key in _AMBISONICS:
        return Array(AmbisonicSteering(1, fuma=key == "fuma"), key, description=_AMBISONICS[key])
    if key not in list_preset_names():
        suggestions = difflib.get_close_matches(key, list_preset_names())
        hint = (
            f"did you mean {format_list(suggestions, 'or')}?"
            if suggestions
            else "`auricle arrays` lists them"
        )
        raise InputError(f"{name!r} is not an array preset, a shape such as pair:0.08 or a file; {hint}")
    fields = json.loads((_DEVICE_DIRECTORY / f"{key}.json").read_bytes())
    del fields["source"]
    return Array.from_positions(**fields, name=key)


def find_matching_presets(channel_count: int) -> list[str]:
    """Return the names of the presets that accept a stream of `channel_count` channels."""
    return [name for name in list_preset_names() if load_preset(name).for_channel_count(channel_count)]


@cache
def parse_shape(text: str) -> Array:
    """Parse `pair:SPACING`, `line:COUNT:SPACING` or `circle:COUNT:RADIUS`, with sizes in meters."""
    kind, *values = text.strip().lower().split(":")
    try:
        count_text, size_text = ["2", *values] if kind == "pair" else values
        count = int(count_text)
        size = float(size_text.replace(",", "."))
    except ValueError:
        raise InputError(f"{text!r} is not a shape; write it like {SHAPES[kind]}, in metres") from None
    check_microphone_count(count)
    if not 0 < size * (2 if kind == "circle" else count - 1) <= MAX_APERTURE_M:
        raise InputError(
            f"{text} must be above 0 and at most {MAX_APERTURE_M:g} m across; "
            f"the unit is metres, as in {SHAPES[kind]}"
        )
    if kind == "circle":
        return Array.from_positions(size * from_angles(np.arange(count) * 360 / count), name=text)
    return Array.from_positions(np.outer(np.arange(count) - (count - 1) / 2, [size, 0, 0]), name=text)
