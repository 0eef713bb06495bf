"""Rows summarized as segments of activity and as tracks."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from auricle.dsp.timebase import FRAMES_PER_SECOND, time_to_frame
from auricle.results.rows import Row

_MAX_PAUSE_FRAMES = 5  # A pause of up to this length does not end a segment.
_MIN_SPEAKER_ROWS = 5  # A track with fewer rows of speech is a fragment.


class Segment(NamedTuple):
    """A stretch of one track.

    Attributes:
        start_s: Start of its first frame.
        end_s: End of its last frame.
        track: The track id.
        azimuth_deg: Of the mean direction, or None if unobservable, as for `elevation_deg`.
        active_s: Total duration of its rows.
        is_speech: None if the method cannot tell.
    """

    start_s: float
    end_s: float
    track: int
    azimuth_deg: float | None
    elevation_deg: float | None
    active_s: float
    is_speech: bool | None


class _SegmentBuilder:
    """Accumulates consecutive rows of one track, in constant memory."""

    def __init__(self, row: Row) -> None:
        self._first_row = row
        self.last_frame = 0
        self._row_count = 0
        self._sums = [0.0] * 4  # Of x, y, z and the speech probability.

    def add(self, row: Row) -> None:
        azimuth, elevation = (math.radians(angle or 0) for angle in (row.azimuth_deg, row.elevation_deg))
        vector = (
            math.cos(azimuth) * math.cos(elevation),
            math.sin(azimuth) * math.cos(elevation),
            math.sin(elevation),
        )
        self._sums = [
            total + value for total, value in zip(self._sums, (*vector, row.speech_probability or 0))
        ]
        self._row_count += 1
        self.last_frame = time_to_frame(row.time_s or 0)

    def build(self, duration_s: float, start_s: float) -> Segment:
        first = self._first_row
        x, y, z, speech_sum = self._sums
        is_static = first.time_s is None
        return Segment(
            start_s=start_s if is_static else time_to_frame(first.time_s or 0) / FRAMES_PER_SECOND,
            end_s=duration_s if is_static else min((self.last_frame + 1) / FRAMES_PER_SECOND, duration_s),
            track=first.track,
            azimuth_deg=None if first.azimuth_deg is None else math.degrees(math.atan2(y, x)),
            elevation_deg=None
            if first.elevation_deg is None
            else math.degrees(math.atan2(z, math.hypot(x, y))),
            active_s=duration_s - start_s if is_static else self._row_count / FRAMES_PER_SECOND,
            is_speech=None if first.speech_probability is None else speech_sum >= self._row_count / 2,
        )


def find_segments(
    rows: Iterable[Row], duration_s: float, start_s: float = 0, max_pause_frames: float = _MAX_PAUSE_FRAMES
) -> list[Segment]:
    """Join each track's `rows` across pauses of up to `max_pause_frames`, in the order of their starts.

    A static row lasts from `start_s` to `duration_s`, the end of the audio.
    """
    builders = []
    latest: dict[int, _SegmentBuilder] = {}
    for row in rows:
        if (
            row.track not in latest
            or time_to_frame(row.time_s or 0) - latest[row.track].last_frame - 1 > max_pause_frames
        ):
            latest[row.track] = _SegmentBuilder(row)
            builders.append(latest[row.track])
        latest[row.track].add(row)
    return [builder.build(duration_s, start_s) for builder in builders]


def find_speaker_turns(rows: Iterable[Row], duration_s: float, start_s: float = 0) -> list[Segment]:
    """Return the segments of `rows` that are speech, without fragments. See `find_segments`."""
    turns = [segment for segment in find_segments(rows, duration_s, start_s) if segment.is_speech]
    totals_s: defaultdict[int, float] = defaultdict(float)
    for turn in turns:
        totals_s[turn.track] += turn.active_s
    return [turn for turn in turns if round(totals_s[turn.track] * FRAMES_PER_SECOND) >= _MIN_SPEAKER_ROWS]


def summarize_tracks(rows: Iterable[Row], duration_s: float, start_s: float = 0) -> list[str]:
    """Return a line per track of `rows` with its direction, its kind and its active time."""
    lines = []
    for track in find_segments(rows, duration_s, start_s, math.inf):
        angles = ("azimuth", track.azimuth_deg), ("elevation", track.elevation_deg)
        parts = [f"{name} {round(angle)}" for name, angle in angles if angle is not None]
        parts += [] if track.is_speech is None else ["speech" if track.is_speech else "other sound"]
        lines.append(f"track {track.track}: {', '.join(parts)}, active for {track.active_s:.1f} s")
    return lines
