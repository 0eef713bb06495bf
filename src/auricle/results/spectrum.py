"""The spatial spectrum of a recording: a map over direction for each frame."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.io.atomic import atomic_write
from auricle.io.destinations import check_destinations

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_FOV_DEG = 70.0


@dataclass(frozen=True, eq=False)
class SpatialSpectrum:
    """The result of `compute_spatial_spectrum`.

    Attributes:
        time_s: Frame centers, shape (frames,).
        directions: Unit vectors, shape (points, 3).
        values: Higher where a source is more likely, on the method's own scale, shape (frames, points).
        method: Name of the method.
        array: The array that was used.
        source: The audio file, if any.
    """

    time_s: FloatArray
    directions: FloatArray
    values: FloatArray
    method: str
    array: Array = field(repr=False)
    source: Path | None = None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the arrays `time_s`, `directions` and `values` to the .npz file `path`, atomically."""
        check_destinations([Path(path)], [self.source])
        with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, time_s=self.time_s, directions=self.directions, values=self.values)

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        photo: str | os.PathLike[str] | None = None,
        fov_deg: float = DEFAULT_FOV_DEG,
    ) -> Figure:
        """Draw direction over time, and the mean over the sky if the array observes elevation.

        Args:
            path: The image file, or None to show the figure.
            photo: For a flat array: an image taken from its center, along its normal, over which the mean is
                drawn instead. Its top is towards +z, or towards +x if the array is horizontal.
            fov_deg: The horizontal field of view of `photo`.
        """
        from auricle.plots.figures import open_figure
        from auricle.plots.spectrum import draw_over_photo, draw_spectrum, read_photo

        if not len(self.time_s):
            raise InputError("the recording is shorter than a frame of 0.1 s; give a longer one")
        check_destinations([Path(path)] if path else [], [self.source, Path(photo) if photo else None])
        image = read_photo(Path(photo), self.array.coverage, fov_deg) if photo else None
        title = (
            f"{self.source.name if self.source else 'Spatial spectrum'}: {self.method} on {self.array.name}"
        )
        with open_figure(path, (10, 7)) as figure:
            figure.suptitle(title, parse_math=False)
            if image is None:
                draw_spectrum(figure, self.time_s, self.directions, self.values, self.array.coverage)
            else:
                draw_over_photo(figure, image, fov_deg, self.directions, self.values, self.array.coverage)
        return figure
