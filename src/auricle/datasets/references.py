"""The references of separation and diarisation: `.references/NAME.wav` and `NAME.rttm` beside `NAME.wav`."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.files import open_audio
from auricle.errors import InputError, prefix_errors
from auricle.io.text import parse_number, read_text

REFERENCE_DIRECTORY = ".references"
_MAX_RTTM_SIZE_MB = 20
_MAX_SPEAKERS = 256
_RECORD_TYPES = {"speaker", "spkr-info", "segment", "lexeme", "non-lex", "non-speech", "noscore"}


class Turn(NamedTuple):
    """One speaker's stretch of speech."""

    start_s: float
    end_s: float
    speaker: str


def find_reference_audio(audio_path: Path) -> Path | None:
    """Return the file with one channel per talker that belongs to `audio_path`, or None."""
    paths = (
        audio_path.parent / REFERENCE_DIRECTORY / f"{audio_path.stem}{suffix}" for suffix in (".flac", ".wav")
    )
    return next((path for path in paths if path.is_file()), None)


def find_reference_turns(audio_path: Path) -> Path | None:
    """Return the RTTM file beside `audio_path`, or None."""
    paths = (audio_path.with_suffix(suffix) for suffix in (".rttm", ".RTTM"))
    return next((path for path in paths if path.is_file()), None)


def read_reference_audio(path: Path, sample_rate: float, sample_count: int) -> FloatArray:
    """Return the talkers (talkers, samples) in `path`, which must have `sample_rate` and `sample_count`."""
    with prefix_errors(path), open_audio(path) as file:
        if (file.samplerate, file.frames) != (sample_rate, sample_count):
            raise InputError(
                f"it has {file.frames} samples at {file.samplerate} Hz, but its recording has {sample_count} "
                f"at {sample_rate:g} Hz; make them equal"
            )
        references = file.read(always_2d=True).T
        if not (np.isfinite(references).all() and references.any(axis=1).all()):
            raise InputError("a channel is silent or holds NaN; give one channel per talker")
        return references


def read_turns(path: Path) -> list[Turn]:
    """Read the SPEAKER records of the RTTM file at `path`."""
    turns = []
    with prefix_errors(path):
        for line_number, line in enumerate(read_text(path, _MAX_RTTM_SIZE_MB).splitlines(), 1):
            fields = line.split()
            if not fields or fields[0].startswith((";;", "#")):
                continue
            if fields[0].lower() not in _RECORD_TYPES:
                raise InputError(f"line {line_number} is no RTTM record; separate its fields by spaces")
            if fields[0].lower() == "speaker":
                turns.append(_parse_turn(fields, line_number))
        if len({turn.speaker for turn in turns}) > _MAX_SPEAKERS:
            raise InputError(f"it names over {_MAX_SPEAKERS} speakers; check its eighth field")
    return turns


def _parse_turn(fields: list[str], line_number: int) -> Turn:
    start_s, duration_s = (parse_number(field) for field in fields[3:5]) if len(fields) > 7 else (None, None)
    if start_s is None or duration_s is None or not (0 <= start_s < math.inf and 0 <= duration_s < math.inf):
        raise InputError(
            f"line {line_number} needs a start, a duration and a speaker in fields 4, 5 and 8; correct it"
        )
    return Turn(start_s, start_s + duration_s, fields[7])
