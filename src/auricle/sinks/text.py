"""Live frames as text on standard output."""

import json
from typing import Any, override

from auricle.results.writers import OdasFormatter, format_csv_header, format_csv_row
from auricle.sinks.protocol import FrameUpdate, Sink


class TextSink(Sink):
    """Prints and flushes every frame.

    Args:
        format: "csv", "odas", or anything else for one line of JSON per frame.
        max_sources: The number of slots that the ODAS format needs.
        detail_columns: See `list_detail_columns`.
    """

    def __init__(self, format: str, max_sources: int, detail_columns: tuple[str, ...]) -> None:
        self._format = format
        self._detail_columns = detail_columns
        self._format_odas = OdasFormatter(max_sources)
        print(format_csv_header(detail_columns) if format == "csv" else "", end="", flush=True)

    @override
    def write(self, update: FrameUpdate) -> None:
        if self._format == "csv":
            text = "".join(format_csv_row(row, self._detail_columns) for row in update.frame.sources)
        elif self._format == "odas":
            text = self._format_odas(update.frame)
        else:
            text = json.dumps(build_frame_fields(update)) + "\n"
        print(text, end="", flush=True)


def build_frame_fields(update: FrameUpdate) -> dict[str, Any]:
    """Return the JSON object for the frame of `update`."""
    return {
        "time_s": update.frame.time_s,
        "unix_time_s": round(update.unix_time_s, 3),
        "sources": [row.to_dict() for row in update.frame.sources],
        "target": update.target and update.target.to_dict(),
    }
