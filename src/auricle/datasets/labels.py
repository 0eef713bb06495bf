"""Ground-truth labels."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.timebase import FRAMES_PER_SECOND, count_frames, time_to_frame
from auricle.errors import InputError
from auricle.geometry.directions import from_angles

MAX_SIMULTANEOUS_SOURCES = 16
_TIME_TOLERANCE_S = 1e-7  # A time on a frame boundary belongs to the later frame despite rounding.


class Truth(NamedTuple):
    """Ground truth with one entry per active source per frame, sorted by time.

    Attributes:
        frames: Frame indices, shape (entries,).
        sources: Source indices, shape (entries,).
        directions: Unit vectors, shape (entries, 3).
        static: Whether all sources are static. The entries then all belong to frame 0.
    """

    frames: IntArray
    sources: IntArray
    directions: FloatArray
    static: bool

    @property
    def max_simultaneous_sources(self) -> int:
        """The maximum number of sources in one frame."""
        return int(np.bincount(self.frames, minlength=1).max())


def find_label_frame(time_s: float) -> int:
    """Return the index of the frame to which a label at `time_s` belongs."""
    return time_to_frame(time_s + _TIME_TOLERANCE_S)


def build_truth(labels: list[tuple[int, Label]], duration_s: float) -> Truth:
    """Validate `labels`, each paired with its line number, for a recording of `duration_s` seconds."""
    static = bool(labels) and all(label.time_s is None for _, label in labels)
    frame_total = 1 if static else count_frames(duration_s)
    if sum(label.time_s is None for _, label in labels) > MAX_SIMULTANEOUS_SOURCES:
        raise InputError(f"over {MAX_SIMULTANEOUS_SOURCES} rows have no time_s; fill it in")
    entries: dict[tuple[int, int], tuple[float, float]] = {}
    for line, (time_s, source, *angles) in labels:
        if time_s is not None and not 0 <= time_s <= duration_s + 1 / FRAMES_PER_SECOND:
            raise InputError(f"line {line} is at {time_s:g} s, outside the recording's {duration_s:g} s")
        for frame in range(frame_total) if time_s is None else [find_label_frame(time_s)]:
            if entries.setdefault((frame, source), (angles[0], angles[1])) != tuple(angles):
                raise InputError(
                    f"line {line} gives a source a second direction in one 0.1 s frame; keep one"
                )
    keys = sorted(key for key in entries if key[0] < frame_total)
    frames, sources = np.array(keys, int).reshape(-1, 2).T
    truth = Truth(
        frames, sources, from_angles(*np.reshape([entries[key] for key in keys], (-1, 2)).T), static
    )
    if truth.max_simultaneous_sources > MAX_SIMULTANEOUS_SOURCES:
        raise InputError(
            f"it has over {MAX_SIMULTANEOUS_SOURCES} sources at once; check that time_s is in seconds"
        )
    return truth


class Label(NamedTuple):
    """One row of a truth file.

    Attributes:
        time_s: A time within the frame, or None for a static source.
        source: Source index, from 0.
        azimuth_deg: Anticlockwise from +x.
        elevation_deg: Above the horizontal plane.
    """

    time_s: float | None
    source: int
    azimuth_deg: float
    elevation_deg: float
