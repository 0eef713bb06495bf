"""A labelled recording, independent of its corpus."""

from pathlib import Path
from typing import NamedTuple

from auricle.arraytypes import BoolArray, FloatArray
from auricle.audio.files import open_audio
from auricle.datasets.labels import Truth
from auricle.errors import prefix_errors
from auricle.geometry.array import Array
from auricle.geometry.loading import match_channel_count


class Timeline(NamedTuple):
    """Ground truth at LOCATA's time stamps, about 120 per second.

    Attributes:
        clock: Year, month, day, hour, minute and second, shape (time stamps, 6).
        time_s: Shape (time stamps,).
        directions: Unit vectors, shape (time stamps, sources, 3).
        active: Shape (time stamps, sources).
    """

    clock: FloatArray
    time_s: FloatArray
    directions: FloatArray
    active: BoolArray


class Recording(NamedTuple):
    """An audio file with its ground truth.

    Attributes:
        path: The audio file.
        array: Configured for the file's channel count.
        duration_s: Duration of the audio.
        truth: Labels per 0.1 s frame.
        group: The subset of a corpus that is scored separately.
        timeline: For LOCATA only.
    """

    path: Path
    array: Array
    duration_s: float
    truth: Truth
    group: str = ""
    timeline: Timeline | None = None


def probe_audio(path: Path, array: Array) -> tuple[Array, float]:
    """Return `array` configured for the audio file at `path`, and the file's duration in seconds."""
    with prefix_errors(path), open_audio(path) as file:
        return match_channel_count(array, file.channels), file.frames / file.samplerate
