"""Rows in columnar form."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auricle.arraytypes import BoolArray, FloatArray, IntArray
from auricle.dsp.timebase import frame_to_time, time_to_frame
from auricle.geometry.directions import wrap_deg
from auricle.results.rows import Frame, Row

_ROWS_PER_CHUNK = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class TrackColumns:
    """The attributes of `Row` as arrays of shape (rows,), with NaN for None."""

    time_s: FloatArray
    track: IntArray
    azimuth_deg: FloatArray
    elevation_deg: FloatArray
    confidence: FloatArray
    speech_probability: FloatArray
    level_db: FloatArray
    distance_m: FloatArray

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Join `parts`, which may be empty, in order."""
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, NDArray[Any]] = {name: np.zeros(0) for name in cls.__dataclass_fields__}
        columns["track"] = np.zeros(0, int)
        return cls(
            **{
                name: np.concatenate([empty, *(getattr(part, name) for part in parts)])
                for name, empty in columns.items()
            }
        )

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        """Convert `rows`, which are already rounded."""
        values = np.array([list(row.to_dict().values()) for row in rows], float)
        columns = dict(zip(cls.__dataclass_fields__, values.reshape(-1, len(cls.__dataclass_fields__)).T))
        return cls(**columns | {"track": columns["track"].astype(int)})

    @classmethod
    def from_unrounded(
        cls,
        time_s: FloatArray,
        track_ids: IntArray,
        azimuth_deg: FloatArray,
        elevation_deg: FloatArray,
        confidence: FloatArray,
        speech_probability: FloatArray,
        level_db: FloatArray,
        distance_m: FloatArray,
    ) -> Self:
        """Round to the precision of the files, so that every interface and format gives the same numbers."""
        return cls(
            time_s=time_s.round(2),
            track=track_ids,
            azimuth_deg=wrap_deg(azimuth_deg.round(2)).round(2) + 0.0,  # Adding 0.0 removes negative zeros.
            elevation_deg=elevation_deg.round(2) + 0.0,
            confidence=confidence.round(3),
            speech_probability=speech_probability.round(3),
            level_db=level_db.round(1) + 0.0,
            distance_m=distance_m.round(2),
        )

    def delay(self, delay_s: float) -> Self:
        """Return the rows `delay_s` later."""
        return replace(self, time_s=(self.time_s + delay_s).round(2))

    def select(self, mask: BoolArray) -> Self:
        """Return the rows where `mask`, shape (rows,), is true."""
        return type(self)(**{name: column[mask] for name, column in vars(self).items()})


def iterate_rows(columns: Iterable[NDArray[Any]]) -> Iterator[Row]:
    """Yield the rows of `columns`, which are in the order of the attributes of `Row`."""
    arrays = list(columns)
    for start in range(0, len(arrays[0]), _ROWS_PER_CHUNK):
        for values in zip(*(array[start : start + _ROWS_PER_CHUNK].tolist() for array in arrays)):
            yield Row.from_numbers(*values)


def iterate_frames(columns: TrackColumns, frame_indices: range) -> Iterator[Frame]:
    """Yield the frames at `frame_indices`, which must include those of all rows of `columns`."""
    rows = iterate_rows(vars(columns).values())
    row_counts = np.bincount(
        time_to_frame(columns.time_s) - frame_indices.start, minlength=len(frame_indices)
    )
    for index, row_count in zip(frame_indices, row_counts.tolist()):
        yield Frame(round(frame_to_time(index), 2), tuple(islice(rows, row_count)))
