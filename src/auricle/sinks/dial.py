"""A terminal dial that shows the sources from above, with 0 degrees on the right."""

import math

from rich.live import Live
from rich.table import Table
from rich.text import Text

from auricle.results.rows import Row
from auricle.sinks.protocol import FrameUpdate, Sink

_RADIUS = 7  # In rows. A character cell is half as wide as it is high.
_COLORS = "cyan", "yellow", "green", "magenta", "red", "blue"
_BARS = " ▁▂▃▄▅▆▇█"
_MIN_LEVEL_DB = -70


class DialSink(Sink):
    """Redraws the dial, labelled with `title`, in the terminal."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._display = Live(auto_refresh=False)
        self._display.start()

    def write(self, update: FrameUpdate) -> None:
        """Draw `update`."""
        self._display.update(render_dial(self._title, update), refresh=True)

    def close(self) -> None:
        """Restore the terminal."""
        self._display.stop()


def render_dial(title: str, update: FrameUpdate) -> Table:
    """Return the dial, the source table and the level meters for `update`."""
    lines = [
        Text(title, "bold"),
        Text(f"{update.frame.time_s:.1f} s"),
        Text("track  azimuth  elevation  confidence", "dim"),
    ]
    for row in update.frame.sources:
        azimuth, elevation = (
            "-" if angle is None else f"{angle:.0f}°" for angle in (row.azimuth_deg, row.elevation_deg)
        )
        lines.append(Text(f"{row.track:5}{azimuth:>9}{elevation:>11}{row.confidence:12.2f}", _get_color(row)))
    lines += [Text()] * (2 * _RADIUS - len(lines) - 1)
    lines.append(Text("levels " + "".join(map(_get_level_bar, update.peaks.tolist()))))
    lines.append(
        Text(f"{update.overrun_count} overruns; " * bool(update.overrun_count) + "Ctrl-C ends", "dim")
    )
    table = Table.grid(padding=(0, 3))
    table.add_row(_render_face(update.frame.sources), Text("\n").join(lines))
    return table


def _render_face(sources: tuple[Row, ...]) -> Text:
    cells = [[(" ", "")] * (4 * _RADIUS + 1) for _ in range(2 * _RADIUS + 1)]

    def draw_text(angle_deg: float, radius: float, text: str, style: str) -> None:
        line = cells[_RADIUS - round(radius * math.sin(math.radians(angle_deg)))]
        start = 2 * _RADIUS + round(2 * radius * math.cos(math.radians(angle_deg))) - len(text) // 2
        start = min(max(start, 0), len(line) - len(text))
        line[start : start + len(text)] = [(letter, style) for letter in text]

    for angle in range(0, 360, 10):
        draw_text(angle, _RADIUS, "·", "dim")
    for angle in (0, 90, 180, -90):
        draw_text(angle, _RADIUS, f"{angle}°", "")
    for row in sources:
        angle_deg = (row.elevation_deg or 0) if row.azimuth_deg is None else row.azimuth_deg
        for step in range(1, 2 * _RADIUS - 3):
            draw_text(angle_deg, step / 2, "•", _get_color(row))
        draw_text(angle_deg, _RADIUS - 1.3, str(row.track), f"bold reverse {_get_color(row)}")
    draw_text(0, 0, "+", "")
    return Text("\n").join(Text.assemble(*line) for line in cells)


def _get_color(row: Row) -> str:
    return _COLORS[(row.track - 1) % len(_COLORS)]


def _get_level_bar(peak: float) -> str:
    fraction = 1 - 20 * math.log10(min(max(peak, 1e-9), 1)) / _MIN_LEVEL_DB
    return _BARS[max(round(fraction * (len(_BARS) - 1)), 0)]
