"""The result of `calibrate`."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from auricle.arraytypes import FloatArray
from auricle.geometry.array import Array
from auricle.geometry.formats.description import write_array
from auricle.io.destinations import check_destinations

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """A calibrated array.

    Attributes:
        array: With the measured positions, gains and polarities.
        stated_array: The rough one, or None if it was unknown.
        uncertainty_m: The expected RMS error of a position, apart from a rotation of the whole array.
        wave_count: The number of 0.4 s segments whose direct sound was used.
        directions: Of those, in the world frame, shape (wave_count, 3).
    """

    array: Array
    stated_array: Array | None
    uncertainty_m: float
    wave_count: int
    directions: FloatArray = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the array file `path`, as JSON, atomically."""
        check_destinations([Path(path)])
        write_array(Path(path), self.array)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """Draw the positions before and after. Save it to `path`, or show it if that is None."""
        from auricle.plots.figures import open_figure
        from auricle.plots.geometry import draw_calibration

        with open_figure(path, (11, 5.6)) as figure:
            draw_calibration(figure, self.array, self.stated_array, self.uncertainty_m)
        return figure
