"""Auricle's JSON array format."""

import difflib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from auricle.errors import InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.formats import sofa
from auricle.geometry.presets import load_preset
from auricle.geometry.steering import AmbisonicSteering, MeasuredSteering, RigidSphereSteering
from auricle.io.atomic import atomic_write
from auricle.io.text import read_text

_KEYS = (
    *("positions", "baffle", "unit", "preset", "radius_m", "sofa"),
    *("channels", "channel_count", "inverted", "gains_db", "rotation_deg", "speed_of_sound"),
)
_NOTE_KEYS = ("name", "description", "source", "comment", "note", "notes")


def read_array(path: Path) -> Array:
    """Read the JSON array file at `path`."""
    document = read_json(path)
    return build_array(document if isinstance(document, dict) else {"positions": document}, path.parent)


def read_json(path: Path) -> Any:
    """Parse the file at `path`, with its keys in lower case and without those whose value is null."""
    try:
        return json.loads(read_text(path), object_pairs_hook=_normalize_keys)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not valid JSON ({error})") from None


def build_array(fields: dict[str, Any], directory: Path) -> Array:
    """Build the array that the parsed `fields` describe. A SOFA path is relative to `directory`."""
    for key in fields:
        if key not in _KEYS + _NOTE_KEYS and not key.startswith(("_", "$")):
            suggestions = difflib.get_close_matches(key, _KEYS, n=1)
            raise InputError(f"the key {key!r} is unknown; use {format_list(suggestions or _KEYS, 'or')}")
    array = _build_geometry(fields, directory)
    overrides: dict[str, Any] = {}
    if "channels" in fields:
        overrides.update(channels=parse_numbers(fields, "channels", int, None), channel_count=None)
        array = array.with_harmonic_count(len(overrides["channels"])) or array
    if "channel_count" in fields:
        (overrides["channel_count"],) = parse_numbers(fields, "channel_count", int, 1)
        if "channels" not in fields:
            array = array.with_harmonic_count(overrides["channel_count"]) or array
    if fields.get("inverted"):
        overrides["inverted"] = parse_numbers(fields, "inverted", int, None)
    if fields.get("gains_db"):
        overrides["gains_db"] = parse_numbers(fields, "gains_db", float, None)
    if "rotation_deg" in fields:
        overrides["rotation_deg"] = parse_numbers(fields, "rotation_deg", float, 3)
    if "speed_of_sound" in fields:
        (overrides["speed_of_sound"],) = parse_numbers(fields, "speed_of_sound", float, 1)
    return replace(array, **overrides)


def _normalize_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip().lower()
        if name in fields:
            raise InputError(f"the key {name!r} is duplicated; keep one")
        if value is not None:
            fields[name] = value
    return fields


def _build_geometry(fields: dict[str, Any], directory: Path) -> Array:
    if "preset" in fields:
        array = load_preset(str(fields["preset"]))
    elif "sofa" in fields:
        array = sofa.read_array(directory / str(fields["sofa"]))
    elif "positions" in fields:
        options = {key: str(fields[key]).strip().lower() for key in ("unit", "baffle") if key in fields}
        unit = options.get("unit", "m")
        baffle = options.get("baffle", "open")
        array = Array.from_positions(fields["positions"], unit=unit, baffle=baffle)
    else:
        raise InputError('an array file needs one of "positions", "preset" and "sofa"')
    if "radius_m" not in fields:
        return array
    if not isinstance(array.steering, RigidSphereSteering):
        raise InputError('"radius_m" applies to rigid spheres only; remove it')
    return array.rescale(max(parse_numbers(fields, "radius_m", float, 1)[0], 0) / array.steering.radius_m)


def parse_numbers(fields: dict[str, Any], key: str, number_type: type, count: int | None) -> tuple[Any, ...]:
    """Return `count`, or any positive count of, numbers of `number_type` under `key` of `fields`."""
    value = fields[key]
    try:
        numbers = [float(item) for item in (value if isinstance(value, list) else [value])]
        if numbers and len(numbers) == (count or len(numbers)) and all(abs(n) < 1e9 for n in numbers):
            converted = tuple(map(number_type, numbers))
            if list(converted) == numbers:
                return converted
    except TypeError, ValueError, OverflowError:
        pass
    noun = "whole number" if number_type is int else "number"
    expected = f"a {noun}" if count == 1 else f"a list of {count} {noun}s" if count else f"a list of {noun}s"
    raise InputError(f'"{key}" must be {expected}, got {value!r:.60}')


def write_array(path: Path, array: Array, sofa_name: str | None = None) -> None:
    """Write `format_array(array, sofa_name)` to `path` atomically."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(format_array(array, sofa_name), encoding="utf-8")


def format_array(array: Array, sofa_name: str | None = None) -> str:
    """Serialize `array` as JSON. Measured responses are referenced by `sofa_name`, or by absolute path."""
    steering = array.steering
    fields: dict[str, Any] = {}
    if isinstance(steering, AmbisonicSteering):
        fields["preset"] = "fuma" if steering.fuma else "ambix"
    else:
        baffle = "rigid-sphere" if isinstance(steering, RigidSphereSteering) else "open"
        fields.update(positions=(steering.positions.round(7) + 0.0).tolist(), baffle=baffle)
    if isinstance(steering, MeasuredSteering):
        if sofa.read_array(steering.file).microphone_count != array.microphone_count:
            raise InputError(f"an array file cannot omit microphones of {steering.file}; repair the channels")
        fields["sofa"] = sofa_name or str(steering.file.resolve())
    fields |= {
        name: value for name in ("channels", "inverted", "gains_db") if (value := getattr(array, name))
    }
    fields.update(
        channel_count=array.required_channel_count,
        rotation_deg=array.rotation_deg,
        speed_of_sound=array.speed_of_sound,
    )
    return json.dumps(fields) + "\n"
