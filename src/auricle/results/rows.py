"""Results for one source and for one frame."""

import math
from typing import Any, NamedTuple, Self

DETAIL_FIELDS = "speech_probability", "level_db", "distance_m"


class _RowFields(NamedTuple):
    time_s: float | None
    track: int
    azimuth_deg: float | None
    elevation_deg: float | None
    confidence: float


class Row(_RowFields):
    """One source in one frame: a named tuple of the first five attributes, which also has the others.

    Attributes:
        time_s: Center of the 0.1 s frame, or None for a static source.
        track: Track id, from 1.
        azimuth_deg: None if the array cannot observe it.
        elevation_deg: None if the array cannot observe it.
        confidence: Probability that the source is real and active.
        speech_probability: Of the track, from its evidence so far. None if the method cannot tell.
        level_db: The source's RMS level at the microphones, relative to a sample value of 1, or None.
        distance_m: From the array's center, or None if the method or the array cannot tell.
    """

    speech_probability: float | None = None
    level_db: float | None = None
    distance_m: float | None = None

    def __new__(
        cls,
        *values: Any,
        speech_probability: float | None = None,
        level_db: float | None = None,
        distance_m: float | None = None,
        **fields: Any,
    ) -> Self:
        """Create a row from the named tuple's `values` or `fields`, and the details."""
        row = super().__new__(cls, *values, **fields)
        row.speech_probability = speech_probability
        row.level_db = level_db
        row.distance_m = distance_m
        return row

    @classmethod
    def from_numbers(cls, *numbers: Any) -> Row:
        """Create a row from the values of all attributes, converting NaN to None."""
        *fields, speech_probability, level_db, distance_m = (
            None if math.isnan(number) else number for number in numbers
        )
        return cls(*fields, speech_probability=speech_probability, level_db=level_db, distance_m=distance_m)

    def replace_time(self, time_s: float) -> Row:
        """Return a copy at `time_s`. Unlike `_replace`, this keeps the details."""
        return Row(**self.to_dict() | {"time_s": time_s})

    def to_dict(self) -> dict[str, Any]:
        """Return all attributes by name."""
        return self._asdict() | {name: getattr(self, name) for name in DETAIL_FIELDS}


class Frame(NamedTuple):
    """One 0.1 s frame of a stream.

    Attributes:
        time_s: Center of the frame.
        sources: The active sources; empty in silence.
    """

    time_s: float
    sources: tuple[Row, ...]
