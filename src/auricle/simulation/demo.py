"""The scene of `auricle demo`."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE
from auricle.simulation.motion import Trajectory
from auricle.simulation.rendering import render
from auricle.simulation.room import Room
from auricle.simulation.voice import synthesize_voice

ARRAY = "circle:6:0.046"
RT60_S = 0.4
_DURATION_S = 10
_SNR_DB = 25
_ARRAY_CENTER = np.array([3.0, 2.5, 1.0])
_TALKERS = (  # Each talker's waypoints, and the start and end of their speech in seconds.
    ([[4.2, 1.0, 1.6], [4.8, 2.6, 1.6], [3.8, 4.0, 1.6]], (0, 7)),
    ([[1.3, 1.9, 1.5], [1.9, 1.1, 1.5], [3.3, 0.9, 1.5]], (3, 10)),
)


def render_demo_scene() -> tuple[FloatArray, FloatArray]:
    """Return audio (samples, microphones), and each talker's offset from the array (talkers, frames, 3)."""
    rng = np.random.default_rng(0)
    sample_count = _DURATION_S * SAMPLE_RATE
    room = Room.from_rt60([6, 5, 3], RT60_S)
    times = np.arange(sample_count) / SAMPLE_RATE
    signals = []
    offsets = []
    for points, (start, end) in _TALKERS:
        voice = synthesize_voice(sample_count, rng)
        path = Trajectory(points)
        voice *= np.clip(20 * np.minimum(times - start, end - times), 0, 1)
        signals.append(render(voice, room, ARRAY, _ARRAY_CENTER, path, rng=rng).total)
        offsets.append(
            path.position_at(times[FRAME_SAMPLES // 2 :: FRAME_SAMPLES] / _DURATION_S) - _ARRAY_CENTER
        )
    audio = np.sum(signals, axis=0)
    return audio + rng.normal(0, audio.std() * 10 ** (-_SNR_DB / 20), audio.shape), np.array(offsets)
