"""The interface between a live session and its outputs."""

from typing import NamedTuple

from auricle.arraytypes import FloatArray
from auricle.results.rows import Frame, Row


class FrameUpdate(NamedTuple):
    """One frame of a live session.

    Attributes:
        frame: The sources, with a time stamp that includes dropped audio.
        peaks: Maximum magnitude per channel since the previous update, with full scale at 1, shape
            (channels,).
        overrun_count: Number of overruns so far.
        target: The followed talker, from the first one on.
        unix_time_s: The wall-clock time at which the frame's center arrived.
        spatial_map: At the directions that the session was given, if any.
    """

    frame: Frame
    peaks: FloatArray
    overrun_count: int
    target: Row | None = None
    unix_time_s: float = 0.0
    spatial_map: FloatArray | None = None


class AudioUpdate(NamedTuple):
    """The next separated audio of a live session.

    Attributes:
        sample_count: Its length.
        audio: By track id, with full scale at 1. A missing track is silent.
        target_id: The track of the followed talker, or 0.
    """

    sample_count: int
    audio: dict[int, FloatArray]
    target_id: int


class Sink:
    """A consumer of a live session. By default it ignores everything."""

    def write(self, update: FrameUpdate) -> None:
        """Consume the next frame."""

    def write_audio(self, update: AudioUpdate) -> None:
        """Consume the next audio."""

    def close(self) -> None:
        """Release the sink's resources."""
