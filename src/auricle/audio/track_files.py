"""One mono WAV file per track, written as the audio arrives."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from auricle.arraytypes import FloatArray
from auricle.audio.recorder import enable_header_updates

MAX_PEAK = 0.99
_MAX_WAV_SAMPLES = 1_000_000_000
_SAMPLES_PER_BLOCK = 1 << 18


class TrackFiles:
    """Writes track-ID.wav in 32-bit floats, for tracks that come and go.

    Silence is skipped by seeking, so a track that starts late causes no stall. Only the files of the current
    tracks are open, and their headers stay valid if the process is killed.

    Args:
        directory: Receives the files.
        sample_rate: In Hz.
        duration_s: The expected length, which selects RF64 if WAV cannot hold it.
    """

    def __init__(self, directory: Path, sample_rate: int, duration_s: float = 0) -> None:
        self._format = "RF64" if duration_s * sample_rate >= _MAX_WAV_SAMPLES else "WAV"
        self._directory = directory
        self._sample_rate = sample_rate
        self._sample_count = 0
        self._open_files: dict[int, soundfile.SoundFile] = {}
        self._peaks: dict[int, float] = {}

    def write(self, sample_count: int, audio: dict[int, FloatArray]) -> None:
        """Append `sample_count` samples: `audio` by track id, and silence for the other tracks."""
        if not sample_count:
            return
        if self._format == "WAV" and self._sample_count + sample_count > _MAX_WAV_SAMPLES:
            hours = _MAX_WAV_SAMPLES / self._sample_rate / 3600
            raise OSError(f"a WAV file holds at most {hours:.1f} hours; start again with another directory")
        with _translate_errors():
            for track in self._open_files.keys() - audio.keys():
                self._open_files.pop(track).close()
            for track, samples in audio.items():
                if track not in self._open_files:
                    self._open_files[track] = self._open_file(track)
                    self._open_files[track].seek(self._sample_count)
                self._open_files[track].write(samples)
                self._peaks[track] = max(self._peaks.get(track, 0), float(np.abs(samples).max()))
        self._sample_count += sample_count

    def close(self) -> None:
        """Extend each file to the full length. One that would exceed full scale is attenuated as a whole."""
        with _translate_errors():
            while self._open_files:
                self._open_files.popitem()[1].close()
            for track, peak in self._peaks.items():
                with self._open_file(track) as file:
                    for start in range(0, file.frames if peak > MAX_PEAK else 0, _SAMPLES_PER_BLOCK):
                        file.seek(start)
                        samples = file.read(_SAMPLES_PER_BLOCK, "float32")
                        file.seek(start)
                        file.write(samples * (MAX_PEAK / peak))
                    if file.frames < self._sample_count:
                        file.seek(self._sample_count - 1)
                        file.write(np.zeros(1, np.float32))

    def _open_file(self, track: int) -> soundfile.SoundFile:
        path = self._directory / f"track-{track}.wav"
        if track in self._peaks:
            file = soundfile.SoundFile(path, "r+")
        else:
            file = soundfile.SoundFile(path, "x", self._sample_rate, 1, "FLOAT", format=self._format)
        enable_header_updates(file)
        return file


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError, AssertionError:  # soundfile reports a short write by assertion.
        raise OSError("the separated audio cannot be written; check the free space") from None
