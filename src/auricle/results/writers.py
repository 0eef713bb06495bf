"""Serialization of rows: CSV, JSON, RTTM, segments, and the formats of DCASE and ODAS."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from auricle.dsp.timebase import count_frames, frame_to_time, time_to_frame
from auricle.errors import InputError, format_list
from auricle.geometry.directions import from_angles
from auricle.methods.registry import NEAR_FIELD
from auricle.results.rows import DETAIL_FIELDS, Frame, Row
from auricle.results.turns import Segment, find_segments, find_speaker_turns

_DETAIL_DIGITS = 3, 1, 2
ODAS_HOP_S = 0.008
ODAS_SLOT_COUNT = 4


class RecordingMetadata(NamedTuple):
    """The header fields of the JSON format, and the recording's name and start for turns."""

    duration_s: float
    method: str
    array: str
    name: str
    start_s: float = 0


Writer = Callable[[Iterable[Row], RecordingMetadata], Iterator[str]]


def list_detail_columns(details: bool, method: str) -> tuple[str, ...]:
    """Return the columns that `details` appends to CSV. Only one `method` has a distance."""
    return () if not details else DETAIL_FIELDS if method == NEAR_FIELD else DETAIL_FIELDS[:-1]


def format_csv_header(detail_columns: tuple[str, ...]) -> str:
    """Return the first line of CSV, with the `detail_columns` of `list_detail_columns`."""
    return ",".join(Row._fields + detail_columns) + "\n"


def format_csv_row(row: Row, detail_columns: tuple[str, ...]) -> str:
    """Return `row` as one line of CSV, with the columns of `format_csv_header(detail_columns)`."""
    time_s, track, azimuth, elevation, confidence = row
    line = (
        f"{_format_cell(time_s)},{track},{_format_cell(azimuth)},{_format_cell(elevation)},{confidence:.3f}"
    )
    for name, digit_count in zip(detail_columns, _DETAIL_DIGITS):
        line += f",{_format_cell(getattr(row, name), digit_count)}"
    return line + "\n"


def _format_cell(value: float | None, digit_count: int = 2) -> str:
    return "" if value is None else f"{value:.{digit_count}f}"


def _format_csv(rows: Iterable[Row], metadata: RecordingMetadata, details: bool = False) -> Iterator[str]:
    detail_columns = list_detail_columns(details, metadata.method)
    yield format_csv_header(detail_columns)
    yield from (format_csv_row(row, detail_columns) for row in rows)


def _format_json(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[str]:
    yield json.dumps(dict(zip(metadata._fields[:3], metadata))).removesuffix("}") + ', "rows": ['
    for index, row in enumerate(rows):
        yield ("," if index else "") + "\n  " + json.dumps(row.to_dict())
    yield "\n]}\n"


def _format_dcase(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[str]:
    """Yield frame, class, source, azimuth and elevation. The class is always 0."""
    for frame, sources in enumerate(_group_by_frame(rows, metadata)):
        for row in sources:
            yield f"{frame},0,{row.track - 1},{round(row.azimuth_deg or 0)},{round(row.elevation_deg or 0)}\n"


def _format_odas(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[str]:
    format_frame = OdasFormatter(max([0, *map(len, _group_by_frame(rows, metadata))]))
    for frame_index, sources in enumerate(_group_by_frame(rows, metadata)):
        yield format_frame(Frame(frame_to_time(frame_index), tuple(sources)))


def _format_rttm(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[str]:
    """Return the lines of the speaker turns. The rows are checked before any line is written."""
    rows = iter(rows)
    first_rows = list(itertools.islice(rows, 1))
    if any(row.speech_probability is None for row in first_rows):
        raise InputError(
            f"{metadata.method} cannot tell speech from other sounds; use the method pinna or the format "
            "segments"
        )
    name = "_".join(metadata.name.split())
    return (
        (
            f"SPEAKER {name} 1 {turn.start_s:.2f} {turn.end_s - turn.start_s:.2f} <NA> <NA> {turn.track} "
            "<NA> <NA>\n"
        )
        for turn in find_speaker_turns(
            itertools.chain(first_rows, rows), metadata.duration_s, metadata.start_s
        )
    )


def _format_segments(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[str]:
    yield ",".join(Segment._fields[:5]) + "\n"
    for start_s, end_s, track, azimuth, elevation, *_ in find_segments(
        rows, metadata.duration_s, metadata.start_s
    ):
        yield f"{start_s:.2f},{end_s:.2f},{track},{_format_cell(azimuth)},{_format_cell(elevation)}\n"


class OdasFormatter:
    """Formats frames as ODAS's tracked sources: concatenated JSON objects with a fixed number of slots.

    Args:
        max_sources: Maximum simultaneous sources. There are at least four slots.
    """

    def __init__(self, max_sources: int) -> None:
        self._slots = [0] * max(max_sources, ODAS_SLOT_COUNT)

    def __call__(self, frame: Frame) -> str:
        """Return the JSON object for `frame`. A track keeps its slot while it is active."""
        active = {row.track: row for row in frame.sources}
        slots = [track if track in active else 0 for track in self._slots]
        self._slots = slots
        for track in sorted(active.keys() - slots):
            slots[slots.index(0)] = track
        return format_odas_objects([active.get(track) for track in slots], [round(frame.time_s / ODAS_HOP_S)])


def format_odas_objects(slots: list[Row | None], time_stamps: Iterable[int]) -> str:
    """Return one of ODAS's objects with `slots` for each of `time_stamps`."""
    entries = ",\n".join(map(_format_odas_entry, slots))
    return "".join(
        (f'{{\n    "timeStamp": {stamp},\n    "src": [\n{entries}\n    ]\n}}\n') for stamp in time_stamps
    )


def _format_odas_entry(row: Row | None) -> str:
    x, y, z = from_angles(row.azimuth_deg or 0, row.elevation_deg or 0) if row else (0, 0, 0)
    track, tag, activity = (row.track, "dynamic", row.confidence) if row else (0, "", 0)
    vector = f'"x": {x:.3f}, "y": {y:.3f}, "z": {z:.3f}'
    return f'        {{ "id": {track}, "tag": "{tag}", {vector}, "activity": {activity:.3f} }}'


def _group_by_frame(rows: Iterable[Row], metadata: RecordingMetadata) -> Iterator[list[Row]]:
    """Yield the rows of every frame, including silent frames. Static rows appear in all frames."""
    frame_total = count_frames(metadata.duration_s)
    emitted_count = 0
    for time_s, group in itertools.groupby(rows, key=lambda row: row.time_s):
        if time_s is None:
            yield from itertools.repeat(list(group), frame_total)
            return
        frame = time_to_frame(time_s)
        yield from itertools.repeat([], frame - emitted_count)
        yield list(group)
        emitted_count = frame + 1
    yield from itertools.repeat([], frame_total - emitted_count)


_WRITERS: dict[str, Writer] = {
    "csv": _format_csv,
    "json": _format_json,
    "dcase": _format_dcase,
    "odas": _format_odas,
    "rttm": _format_rttm,
    "segments": _format_segments,
}
SUFFIXES = {
    "csv": ".csv",
    "json": ".json",
    "dcase": ".csv",
    "odas": ".json",
    "rttm": ".rttm",
    "segments": ".csv",
}


def get_writer(format: str, details: bool = False) -> Writer:
    """Return the serializer for `format`, with the `details` columns if CSV. Raise InputError if unknown."""
    if format not in _WRITERS:
        raise InputError(f"the format {format!r} is unknown; use {format_list(_WRITERS, 'or')}")
    return partial(_format_csv, details=details) if format == "csv" else _WRITERS[format]


def infer_format(path: Path) -> str:
    """Return the default format for the suffix of `path`."""
    return {".json": "json", ".rttm": "rttm"}.get(path.suffix.lower(), "csv")
