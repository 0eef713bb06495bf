"""The inverse STFT of several tracks."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.separation.microphones import OVERLAP

type AudioPart = tuple[int, dict[int, FloatArray]]  # A number of samples, and the tracks that are not silent.


class Synthesizer:
    """Overlap-adds the steps of a `MicrophoneSet` with `hop` samples per step, with the input's timing."""

    def __init__(self, hop: int) -> None:
        self._hop = hop
        self._window = np.hanning(OVERLAP * hop + 1)[:-1].astype(np.float32)
        self._window /= np.square(self._window).sum() / hop
        self._tails: dict[int, FloatArray] = {}
        self._start = (1 - OVERLAP) * hop  # The first window begins before the recording.

    def push(self, spectra: dict[int, ComplexArray], step_count: int, input_count: int) -> AudioPart:
        """Return the audio that the next steps complete.

        Args:
            spectra: By track, shape (`step_count`, bins). A missing track is silent.
            step_count: Number of steps.
            input_count: Samples in the input so far, which limits the output.
        """
        start = self._start
        self._start += step_count * self._hop
        kept = slice(max(-start, 0), max(input_count - start, 0))
        audio = {}
        for track in sorted(spectra.keys() | self._tails.keys()):
            steps = np.zeros((step_count + OVERLAP - 1, self._hop), np.float32)
            steps[: OVERLAP - 1] = self._tails.pop(track, 0)
            if track in spectra:
                frames = np.fft.irfft(spectra[track], len(self._window), norm="ortho") * self._window
                for offset, part in enumerate(np.split(frames, OVERLAP, axis=1)):
                    steps[offset : offset + step_count] += part
                self._tails[track] = steps[step_count:]
            audio[track] = steps[:step_count].ravel()[kept]
        return len(range(step_count * self._hop)[kept]), audio


def join_parts(parts: list[AudioPart]) -> AudioPart:
    """Concatenate `parts`, with silence where a track is missing."""
    tracks = sorted({track for _, audio in parts for track in audio})
    return sum(count for count, _ in parts), {
        track: np.concatenate([audio.get(track, np.zeros(count, np.float32)) for count, audio in parts])
        for track in tracks
    }
