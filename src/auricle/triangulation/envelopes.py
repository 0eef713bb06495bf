"""Spectral envelopes of separated tracks, which show whether two arrays hear the same source.

At 0.1 s per frame, they do not depend on clocks that differ by some tens of milliseconds.
"""

from collections.abc import Iterable

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.separation.synthesis import AudioPart, join_parts

_BAND_EDGES = np.geomspace(15, 390, 29).round().astype(int)  # In bins of 10 Hz.
_CONTEXT_FRAMES = 10


class Envelopes:
    """The compressed band amplitudes of the audio `parts` at `sample_rate`, by track and frame."""

    PATTERN_SIZE = (2 * _CONTEXT_FRAMES + 1) * (len(_BAND_EDGES) - 1)

    def __init__(self, parts: Iterable[AudioPart], sample_rate: float) -> None:
        keys = [np.array([-1])]
        values: list[FloatArray] = [np.zeros((1, len(_BAND_EDGES) - 1), np.float32)]
        pending: AudioPart = 0, {}
        frame_size = sample_rate / FRAMES_PER_SECOND
        window = np.hanning(int(frame_size)).astype(np.float32)
        frame_count = 0
        for part in parts:
            sample_count, audio = join_parts([pending, part])
            edges = np.rint(
                frame_size * (frame_count + np.arange(int(sample_count / frame_size) + 2))
            ).astype(int)
            edges = edges[edges - edges[0] <= sample_count] - edges[0]
            for track, samples in audio.items():
                spectra = np.fft.rfft(samples[edges[:-1, None] + np.arange(len(window))] * window)
                keys.append(_combine_keys(np.array(track), frame_count + np.arange(len(spectra))))
                values.append(np.add.reduceat(np.square(np.abs(spectra)), _BAND_EDGES, axis=1)[:, :-1] ** 0.2)
            frame_count += len(edges) - 1
            pending = (
                sample_count - edges[-1],
                {track: rest for track in audio if (rest := audio[track][edges[-1] :]).any()},
            )
        order = np.argsort(np.concatenate(keys))
        self._keys = np.concatenate(keys)[order]
        self._values = np.concatenate(values)[order]

    def get_patterns(self, tracks: IntArray, frames: IntArray) -> FloatArray:
        """Return the envelopes around `frames` of `tracks`, as unit vectors without each band's mean."""
        keys = _combine_keys(
            tracks[:, None], frames[:, None] + np.arange(-_CONTEXT_FRAMES, _CONTEXT_FRAMES + 1)
        )
        indices = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        patterns = self._values[np.where(self._keys[indices] == keys, indices, 0)]
        patterns -= patterns.mean(axis=1, keepdims=True)
        return normalize(patterns.reshape(len(tracks), self.PATTERN_SIZE))


def _combine_keys(tracks: IntArray, frames: IntArray) -> IntArray:
    return (tracks.astype(np.int64) << 32) + frames
