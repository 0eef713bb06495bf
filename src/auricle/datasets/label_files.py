"""CSV files of directions: a recording's truth, or another tool's estimates."""

import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from auricle.datasets.labels import MAX_SIMULTANEOUS_SOURCES, Label, Truth, build_truth
from auricle.dsp.timebase import FRAMES_PER_SECOND, count_frames, frame_to_time, time_to_frame
from auricle.errors import InputError, prefix_errors
from auricle.io.tables import parse_table
from auricle.io.text import parse_number, read_text

_MAX_SIZE_MB = 100
_MAX_TIME_S = 1e10
_TIME_COLUMNS = ["time_s"], ["start_s", "end_s"]
_UNITS = {
    form.format(unit) for unit in ("", "-", "s", "deg", "degrees", "°") for form in ("{}", "({})", "[{}]")
}


def read_truth(path: Path, duration_s: float) -> Truth:
    """Read the truth file at `path` for a recording of `duration_s` seconds."""
    with prefix_errors(path):
        return build_truth(read_labels(path, duration_s), duration_s)


def read_labels(path: Path, duration_s: float) -> list[tuple[int, Label]]:
    """Return line numbers and labels from `path`, with one label per frame of a segment.

    Sources may have any name, and are indexed in order of appearance. `duration_s` is the recording's.
    """
    labels: list[tuple[int, Label]] = []
    sources: dict[str | float, int] = {}
    for line, cells in _parse_rows(read_text(path, _MAX_SIZE_MB)):
        if not (name := cells["source"]):
            raise InputError(f"line {line} names no source")
        number = parse_number(name)
        source = sources.setdefault(
            unicodedata.normalize("NFKC", name) if number is None else number, len(sources)
        )
        azimuth_deg = _parse_value(cells, line, "azimuth_deg", 360)
        elevation_deg = _parse_value(cells, line, "elevation_deg", 90) if cells.get("elevation_deg") else 0.0
        times_s: list[float | None]
        if "time_s" in cells:
            times_s = [_parse_value(cells, line, "time_s") if cells["time_s"] else None]
        elif len(labels) > MAX_SIMULTANEOUS_SOURCES * count_frames(duration_s):
            raise InputError(
                f"the segments up to line {line} hold over {MAX_SIMULTANEOUS_SOURCES} sources at once"
            )
        else:
            times_s = list(map(frame_to_time, _parse_segment_frames(cells, line, duration_s)))
        labels += [(line, Label(time_s, source, azimuth_deg, elevation_deg)) for time_s in times_s]
    return labels


def _parse_segment_frames(cells: dict[str, str], line: int, duration_s: float) -> range:
    """Return the frames whose center is in the segment, or else the frame of its midpoint."""
    start_s, end_s = (_parse_value(cells, line, column) for column in ("start_s", "end_s"))
    if not 0 <= start_s < end_s <= duration_s + 1 / FRAMES_PER_SECOND:
        raise InputError(
            f"line {line} needs 0 <= start_s < end_s <= {duration_s:g}, the recording's duration, "
            f"got {start_s:g} and {end_s:g}"
        )
    first, last = (math.ceil(round(time_s * FRAMES_PER_SECOND - 0.5, 6)) for time_s in (start_s, end_s))
    middle = time_to_frame((start_s + end_s) / 2)
    return range(first, last) or range(middle, middle + 1)


def _parse_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield line numbers, and cells by column name."""
    rows = iter(parse_table(text, _is_header))
    header = next((_normalize_column_names(row.cells) for row in rows if _is_header(row.cells)), None)
    if header is None:
        raise InputError(
            f"it needs a header that names each of {','.join(Label._fields)} once; "
            "start_s,end_s may replace time_s"
        )
    for line, row in rows:
        is_comment = len(row) == 1 and row[0].startswith("#")
        if is_comment or _UNITS.issuperset(row) or _normalize_column_names(row) == header:
            continue
        if len(row) > len(header):
            raise InputError(f"line {line} has more cells than the header; check for decimal commas")
        yield (
            line,
            dict.fromkeys(header, "") | {name: cell.removesuffix("°") for name, cell in zip(header, row)},
        )


def _is_header(cells: list[str]) -> bool:
    names = _normalize_column_names(cells)
    # The elevation is optional only without further columns, one of which might be its misspelling.
    return any(
        all(names.count(name) == 1 for name in (*times, "source", "azimuth_deg", "elevation_deg"))
        or sorted(names) == sorted([*times, "source", "azimuth_deg"])
        for times in _TIME_COLUMNS
    )


def _normalize_column_names(row: list[str]) -> list[str]:
    names = [re.sub(r"\W+", "_", cell).strip("_") for cell in row]
    return names if "source" in names else ["source" if name == "track" else name for name in names]


def _parse_value(cells: dict[str, str], line: int, column: str, limit: float = _MAX_TIME_S) -> float:
    value = parse_number(cells[column])
    if value is None or not abs(value) <= limit:
        range_text = f" from {-limit} to {limit}" if limit < _MAX_TIME_S else ""
        raise InputError(f"line {line} needs a number{range_text} under {column}, not {cells[column]!r:.40}")
    return value
