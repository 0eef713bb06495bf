"""A directory of single-channel sounds, sampled by speaker."""

import os
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import soxr

from auricle.arraytypes import BoolArray, FloatArray
from auricle.audio.files import open_audio
from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE
from auricle.errors import InputError, prefix_errors
from auricle.io import AUDIO_SUFFIXES

_LIBRISPEECH_NAME = re.compile(r"(\d+)-\d+-\d+")
_SPLITS = ("train", "valid", "test")
_MAX_ATTEMPTS = 8


class Corpus:
    """The audio files under a directory, grouped by speaker.

    A speaker is the first number of a LibriSpeech name, else a subdirectory, else a single file.

    Args:
        directory: The root.
        split: The subdirectory to use, if the root has any named train, valid or test.
    """

    def __init__(self, directory: str | os.PathLike[str], split: str) -> None:
        root = Path(directory).expanduser()
        if not root.is_dir():
            raise InputError(f"{root} is not a directory; name one that contains WAV or FLAC files")
        if any((root / name).is_dir() for name in _SPLITS):
            root /= split
        self.directory = root
        files = sorted(
            Path(parent, name).relative_to(root)
            for parent, _, names in os.walk(root, followlinks=True)
            for name in names
            if name.lower().endswith(AUDIO_SUFFIXES) and not name.startswith(".")
        )
        if not files:
            raise InputError(f"{root} holds no audio; name a directory that contains WAV or FLAC files")
        common_depth = len(Path(os.path.commonpath([file.parent for file in files])).parts)
        speakers = defaultdict(list)
        for file in files:
            match = _LIBRISPEECH_NAME.fullmatch(file.stem)
            speakers[match[1] if match else file.parts[common_depth]].append(file)
        self.files = files
        self.speakers = list(speakers.values())

    def sample_clip(self, speaker: int, sample_count: int, rng: np.random.Generator) -> FloatArray:
        """Return a random excerpt of the speaker at index `speaker`, shape (sample_count,), at 16 kHz.

        Several files are concatenated if necessary.
        """
        best = np.zeros(0, np.float32)
        best_fraction = 0.0
        for _ in range(_MAX_ATTEMPTS):
            parts: list[FloatArray] = []
            while (missing := sample_count - sum(map(len, parts))) > 0:
                files = self.speakers[speaker]
                parts.append(self._read_excerpt(files[rng.integers(len(files))], missing, rng))
            clip = np.concatenate(parts)
            if (active_fraction := detect_activity(clip).mean()) > best_fraction:
                best = clip
                best_fraction = active_fraction
            if active_fraction > 0.6:
                break
        if not best_fraction:
            raise InputError(f"{self.directory / self.speakers[speaker][0]} holds only silence; remove it")
        return best

    def _read_excerpt(self, name: Path, max_samples: int, rng: np.random.Generator) -> FloatArray:
        with prefix_errors(self.directory / name), open_audio(self.directory / name) as file:
            read_count = int(np.ceil(max_samples * file.samplerate / SAMPLE_RATE))
            file.seek(int(rng.integers(max(file.frames - read_count, 0) + 1)))
            signal = file.read(read_count, dtype="float32", always_2d=True)[:, 0]
            if not (len(signal) and np.isfinite(signal).all()):
                raise InputError("it is empty or holds NaN; remove it")
            signal = signal - signal.mean()
            if file.samplerate != SAMPLE_RATE:
                signal = soxr.resample(signal, file.samplerate, SAMPLE_RATE)
        return signal[:max_samples] if len(signal) else np.zeros(1, np.float32)


def compute_frame_power(signal: FloatArray) -> FloatArray:
    """Return the mean square of each complete 0.1 s frame of `signal` (..., samples), over all channels."""
    frames = signal[..., : signal.shape[-1] // FRAME_SAMPLES * FRAME_SAMPLES].reshape(
        -1, signal.shape[-1] // FRAME_SAMPLES, FRAME_SAMPLES
    )
    return np.vecdot(frames, frames).mean(axis=0) / FRAME_SAMPLES


def detect_activity(signal: FloatArray) -> BoolArray:
    """Return whether each 0.1 s frame of a clean `signal` is within 20 dB of its 90th-percentile power."""
    power = compute_frame_power(signal)
    return power > max(0.01 * np.percentile(power, 90), 1e-4 * power.max())
