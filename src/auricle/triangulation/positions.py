"""The result of `triangulate`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.io.atomic import atomic_write
from auricle.io.destinations import check_destinations
from auricle.triangulation.site import Station

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Positions:
    """Tracks in a site's frame, as columns with one entry per source per 0.1 s frame.

    Attributes:
        time_s: Frame centers.
        track: Track ids, from 1.
        x_m: The position, with `y_m` and `z_m`. The height is NaN where the arrays cannot observe it.
        confidence: In [0, 1].
        stations: The site's arrays.
    """

    time_s: FloatArray
    track: IntArray
    x_m: FloatArray
    y_m: FloatArray
    z_m: FloatArray
    confidence: FloatArray
    stations: list[Station] = field(repr=False)

    def __len__(self) -> int:
        return len(self.track)

    def format_text(self) -> Iterator[str]:
        """Yield the lines of the CSV file."""
        yield "time_s,track,x_m,y_m,z_m,confidence\n"
        for time_s, track, x, y, z, confidence in zip(
            self.time_s, self.track, self.x_m, self.y_m, self.z_m, self.confidence
        ):
            height = "" if np.isnan(z) else f"{z:z.3f}"
            yield f"{time_s:.2f},{track},{x:z.3f},{y:z.3f},{height},{confidence:.3f}\n"

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write CSV to `path` atomically."""
        check_destinations([Path(path)])
        with atomic_write(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
            file.writelines(self.format_text())

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw a floor plan. Save it to `path`, or show it if that is None."""
        from auricle.plots.figures import open_figure
        from auricle.plots.floor_plan import draw_floor_plan

        origins_m = np.array([station.position_m for station in self.stations])
        fronts = np.array([station.rotation[:, 0] for station in self.stations])
        with open_figure(path, (9, 7)) as figure:
            draw_floor_plan(
                figure, origins_m, fronts, self.track, np.column_stack([self.time_s, self.x_m, self.y_m])
            )
        return figure
