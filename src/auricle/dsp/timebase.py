"""The internal sample rate, the frame rate, and conversions between frame indices and seconds."""

from typing import overload

import numpy as np

from auricle.arraytypes import FloatArray, IntArray

SAMPLE_RATE = 16_000  # Hz. Every method runs at this rate.
FRAMES_PER_SECOND = 10  # The rate at which directions are reported.
FRAME_SAMPLES = SAMPLE_RATE // FRAMES_PER_SECOND
CAUSAL_DELAY_S = 0.15  # From a frame's center until a stream returns it.
MIN_SAMPLE_RATE = 8_000
MAX_SAMPLE_RATE = 384_000
PASSBAND_FRACTION = 0.46  # Of a recording's sample rate; anti-aliasing filters remove the rest.


def count_frames(duration_s: float) -> int:
    """Return the number of frames whose center lies within `duration_s` seconds."""
    return int(duration_s * FRAMES_PER_SECOND + 0.5 - 1e-9)


@overload
def frame_to_time(frame_index: float) -> float: ...
@overload
def frame_to_time(frame_index: IntArray) -> FloatArray: ...
def frame_to_time(frame_index: float | IntArray) -> float | FloatArray:
    """Return the center of the frame at `frame_index`, in seconds."""
    return (frame_index + 0.5) / FRAMES_PER_SECOND


@overload
def time_to_frame(time_s: float) -> int: ...
@overload
def time_to_frame(time_s: FloatArray) -> IntArray: ...
def time_to_frame(time_s: float | FloatArray) -> int | IntArray:
    """Return the index of the frame that contains `time_s`, which is not negative."""
    frames = time_s * FRAMES_PER_SECOND
    return frames.astype(int) if isinstance(frames, np.ndarray) else int(frames)
