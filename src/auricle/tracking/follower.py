"""Selection of one steady target, the current talker, for a camera."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from auricle.geometry.directions import from_angles, to_angles, wrap_deg
from auricle.results.rows import Frame, Row
from auricle.tracking.tracker import SPEECH_THRESHOLD

_MIN_ONSET_FRAMES = 2  # A new talker becomes the target after this many consecutive rows.
_REMEMBERED_TARGETS = 32  # An earlier target needs only one row.
_MIN_PAUSE_FRAMES = 2  # The target keeps its role through shorter pauses.
_SMOOTHING_GAIN = 0.3  # Per frame.


class Follower:
    """Reduces rows to one per frame, from the first talker on. A track of unknown kind counts as a talker."""

    def __init__(self) -> None:
        self._run_lengths: dict[int, int] = {}
        self._target: Row | None = None
        self._earlier_targets: deque[int] = deque(maxlen=_REMEMBERED_TARGETS)
        self._pause_frames = _MIN_PAUSE_FRAMES
        self._direction = np.zeros(3)

    def follow_frame(self, frame: Frame) -> Row | None:
        """Consume the next `frame`, and return the target's row. In a pause, its confidence is 0."""
        talkers = {
            row.track: row
            for row in frame.sources
            if row.speech_probability is None or row.speech_probability >= SPEECH_THRESHOLD
        }
        self._select_target(talkers)
        if not (target := self._target):
            return None
        is_active = target.track in talkers
        if is_active:
            direction = from_angles(target.azimuth_deg or 0, target.elevation_deg or 0)
            self._direction += _SMOOTHING_GAIN * (direction - self._direction)
        azimuth_deg, elevation_deg = np.round(to_angles(self._direction), 2)
        return Row(
            frame.time_s,
            target.track,
            None if target.azimuth_deg is None else round(float(wrap_deg(azimuth_deg)), 2) + 0.0,
            None if target.elevation_deg is None else float(elevation_deg) + 0.0,
            target.confidence * is_active,
            speech_probability=target.speech_probability,
            level_db=target.level_db if is_active else None,
            distance_m=target.distance_m,
        )

    def follow_frames(self, frames: Iterable[Frame]) -> list[Row]:
        """Consume `frames`, and return the target's rows."""
        return [row for frame in frames if (row := self.follow_frame(frame))]

    def _select_target(self, talkers: dict[int, Row]) -> None:
        self._run_lengths = {track: self._run_lengths.get(track, 0) + 1 for track in talkers}
        if self._target and self._target.track in talkers:
            self._target = talkers[self._target.track]
            self._pause_frames = 0
            return
        self._pause_frames += 1
        ready = [
            talkers[track]
            for track, length in self._run_lengths.items()
            if length >= _MIN_ONSET_FRAMES or track in self._earlier_targets
        ]
        if ready and self._pause_frames >= _MIN_PAUSE_FRAMES:
            self._target = max(ready, key=lambda row: row.confidence)
            self._earlier_targets.append(self._target.track)
            self._pause_frames = 0
            self._direction = np.zeros(3)  # The direction jumps to a new talker.
