"""Resolution of an array specification to an `Array`."""

import json
import os
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from auricle.errors import InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.formats import description, odas, sofa, table, xml
from auricle.geometry.presets import (
    SHAPES,
    find_matching_presets,
    list_preset_names,
    load_preset,
    parse_shape,
)
from auricle.geometry.steering import AmbisonicSteering

type ArraySpec = Array | str | os.PathLike[str] | ArrayLike
_READERS = {
    ".json": description.read_array,
    ".csv": table.read_array,
    ".tsv": table.read_array,
    ".txt": table.read_array,
    ".xml": xml.read_array,
    ".cfg": odas.read_array,
    ".sofa": sofa.read_array,
}


def load_array(spec: ArraySpec) -> Array:
    """Load a microphone array.

    Args:
        spec: A preset name ("em32"), a shape ("circle:6:0.046"), a file path, positions in meters with shape
            (microphones, 3), or an `Array`.

    Raises:
        InputError: The specification is unknown or invalid.
    """
    if isinstance(spec, Array):
        return spec
    if not isinstance(spec, str | os.PathLike):
        return Array.from_positions(spec)
    text = os.fspath(spec)
    path = Path(text).expanduser()
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        if text.strip().lower().split(":")[0] in SHAPES:
            return parse_shape(text)
        if text not in list_preset_names() and path.is_file():
            raise InputError(f"{path}: an array file must end in {format_list(_READERS, 'or')}")
        return load_preset(text)
    if not path.is_file():
        raise InputError(f"{path}: there is no such array file")
    try:
        return replace(reader(path), name=path.name)
    except (InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def match_channel_count(array: Array, channel_count: int) -> Array:
    """Return `array` configured for a stream of `channel_count` channels.

    Raises:
        InputError: The counts are incompatible. The message lists the presets that would match.
    """
    if matched := array.for_channel_count(channel_count):
        return matched
    expected = (
        f"{'' if array.channel_count or not array.channels else 'at least '}{array.required_channel_count}"
    )
    if isinstance(array.steering, AmbisonicSteering) and not (array.channels or array.channel_count):
        expected = format_list([(order + 1) ** 2 for order in array.steering.orders], "or")
    presets = find_matching_presets(channel_count)
    if channel_count == array.microphone_count:  # Another device's preset would give wrong directions.
        description = {"preset": array.name} if array.name in list_preset_names() else {}
        keys = json.dumps(
            description | {"channels": list(range(1, channel_count + 1)), "channel_count": channel_count}
        )
        raise InputError(
            f"the audio has {channel_count} channels but {array.name} needs {expected}; if they are its "
            f"microphones alone, in order, use {keys} in an array file"
        )
    if channel_count == 1:
        remedy = "localization needs at least two raw microphone channels in one file"
    elif presets:
        remedy = f"presets with {channel_count} are {format_list(presets)}"
    else:
        example = "pair:0.08" if channel_count == 2 else f"circle:{channel_count}:0.05"
        remedy = f"no preset has {channel_count}, so give a shape such as {example}"
    if channel_count >= array.microphone_count:
        remedy += ', or list the microphones\' "channels" in an array file'
    raise InputError(
        f"the audio has {channel_count} channel{'s' * (channel_count != 1)} but {array.name} needs "
        f"{expected}; {remedy}"
    )


def convert_to_fuma(array: Array) -> Array:
    """Return `array` in the FuMa convention if it is Ambisonic, for a file that declares that convention."""
    if not isinstance(array.steering, AmbisonicSteering) or array.steering.fuma:
        return array
    return replace(array, steering=replace(array.steering, fuma=True), name="fuma")
