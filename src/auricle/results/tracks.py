"""The result for a whole recording."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.spectrogram import Spectrogram
from auricle.geometry.array import Array
from auricle.io.atomic import atomic_write
from auricle.io.destinations import check_destinations
from auricle.results import writers
from auricle.results.columns import iterate_rows
from auricle.results.rows import DETAIL_FIELDS, Row

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Destination = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Tracks:
    """The tracks of a recording, as read-only columns with one entry per active source per 0.1 s frame.

    Iteration yields `Row`s. A column has NaN where a row has None.

    Attributes:
        time_s: Frame centers, shape (rows,).
        track: Track ids, shape (rows,).
        azimuth_deg: Shape (rows,).
        elevation_deg: Shape (rows,).
        confidence: In [0, 1], shape (rows,).
        speech_probability: Of the row's track, from its evidence so far, shape (rows,).
        level_db: The source's RMS level relative to a sample value of 1, shape (rows,).
        distance_m: From the array's center, shape (rows,).
        duration_s: The end of the analyzed audio, which is usually the recording's duration.
        start_s: Its start.
        method: Name of the method that produced the tracks.
        array: The array that was used.
        spectrogram: Of one channel, for `plot`.
        source: The audio file, if any.
    """

    time_s: FloatArray
    track: IntArray
    azimuth_deg: FloatArray
    elevation_deg: FloatArray
    confidence: FloatArray
    duration_s: float
    method: str
    array: Array = field(repr=False)
    spectrogram: Spectrogram = field(repr=False)
    source: Path | None = None
    start_s: float = field(default=0.0, kw_only=True)
    speech_probability: FloatArray = field(default_factory=lambda: np.zeros(0), kw_only=True)
    level_db: FloatArray = field(default_factory=lambda: np.zeros(0), kw_only=True)
    distance_m: FloatArray = field(default_factory=lambda: np.zeros(0), kw_only=True)

    def __post_init__(self) -> None:
        for name in DETAIL_FIELDS:
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self), np.nan))
        for column in self._get_columns():
            column.flags.writeable = False

    def __len__(self) -> int:
        return len(self.track)

    def __iter__(self) -> Iterator[Row]:
        return iterate_rows(self._get_columns())

    @property
    def ids(self) -> list[int]:
        """The distinct track ids, sorted."""
        ids: list[int] = np.unique(self.track).tolist()
        return ids

    def format_text(self, format: str = "csv", *, details: bool = False) -> Iterator[str]:
        """Return an iterator over the text of a file. See `save` for `format` and `details`."""
        metadata = writers.RecordingMetadata(
            self.duration_s,
            self.method,
            self.array.name,
            self.source.stem if self.source else "recording",
            self.start_s,
        )
        return writers.get_writer(format, details)(self, metadata)

    def save(self, path: Destination, format: str | None = None, *, details: bool = False) -> None:
        """Write the tracks to a file atomically.

        Args:
            path: The output file. It must not be an existing audio file.
            format: csv, json, dcase, odas, rttm or segments. The default is csv, except for .json and .rttm.
            details: Whether CSV has the columns speech_probability and level_db. JSON always has them.
        """
        chunks = self.format_text(format or writers.infer_format(Path(path)), details=details)
        check_destinations([Path(path)], [self.source])
        with atomic_write(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
            file.writelines(chunks)

    def to_csv(self, path: Destination, *, details: bool = False) -> None:
        """Write CSV to `path`. With `details`, append the columns speech_probability and level_db."""
        self.save(path, "csv", details=details)

    def to_json(self, path: Destination) -> None:
        """Write JSON to `path`."""
        self.save(path, "json")

    def to_dcase(self, path: Destination) -> None:
        """Write DCASE's label format to `path`."""
        self.save(path, "dcase")

    def to_odas(self, path: Destination) -> None:
        """Write ODAS's tracked-source format to `path`."""
        self.save(path, "odas")

    def to_rttm(self, path: Destination) -> None:
        """Write the speaker turns to `path`, as RTTM. Sounds other than speech are left out."""
        self.save(path, "rttm")

    def to_segments(self, path: Destination) -> None:
        """Write each track's stretches of activity to `path`, as CSV."""
        self.save(path, "segments")

    def plot(self, path: Destination | None = None) -> Figure:
        """Plot direction over time below the spectrogram. Save it to `path`, or show it if that is None."""
        from auricle.plots.figures import open_figure
        from auricle.plots.tracks import draw_tracks

        title = f"{self.source.name if self.source else 'Sources'}: {self.method} on {self.array.name}"
        with open_figure(path, (11, 6.2)) as figure:
            draw_tracks(
                figure,
                title,
                np.column_stack(self._get_columns()[:6]),
                self.spectrogram,
                self.array,
                self.start_s,
            )
        return figure

    def _get_columns(self) -> tuple[NDArray[Any], ...]:
        return (
            self.time_s,
            self.track,
            self.azimuth_deg,
            self.elevation_deg,
            self.confidence,
            self.speech_probability,
            self.level_db,
            self.distance_m,
        )
