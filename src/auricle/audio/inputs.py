"""Recordings as users have them: one file, one mono file per microphone, or the audio of a video."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from auricle.arraytypes import SampleArray
from auricle.audio.files import Reader, open_sound_reader
from auricle.audio.media import open_media_reader
from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.errors import InputError, prefix_errors
from auricle.io import MEDIA_FORMATS

type PathSpec = str | os.PathLike[str]


@dataclass(frozen=True)
class AudioInput:
    """A part of a recording.

    Attributes:
        paths: One file, or one mono file per channel.
        start_s: The start of the part. It is a whole number of frames.
        end_s: Its end, which may lie beyond that of the recording.
    """

    paths: tuple[Path, ...]
    start_s: float = 0.0
    end_s: float = math.inf

    @classmethod
    def from_spec(cls, spec: object, start_s: float = 0, end_s: float | None = None) -> AudioInput | None:
        """Return the input for `spec`, a path or a list of paths, or None if it is neither."""
        specs: Sequence[Any] = spec if isinstance(spec, list | tuple) else [spec]
        if not (specs and all(isinstance(each, str | os.PathLike) for each in specs)):
            return None
        return cls(tuple(Path(each).expanduser() for each in specs), *resolve_range(start_s, end_s))

    @contextmanager
    def open(self) -> Iterator[Reader]:
        """Yield a reader of the part. An InputError in the block gets the first file's name."""
        with prefix_errors(self.paths[0]), ExitStack() as stack:
            reader = _enter_reader(stack, self.paths[0], self.start_s)
            readers = [reader]
            for path in self.paths[1:]:
                with prefix_errors(path):
                    readers.append(_enter_reader(stack, path, self.start_s))
            reader = _join_channels(readers, self.paths) if len(readers) > 1 else reader
            duration_s = reader.sample_count / reader.sample_rate
            if self.start_s and self.start_s >= duration_s:
                raise InputError(f"it ends at {duration_s:.1f} s, before the start of {self.start_s:g} s")
            count = round((min(self.end_s, duration_s) - self.start_s) * reader.sample_rate)
            blocks = reader.blocks if self.end_s >= duration_s else _limit_blocks(reader.blocks, count)
            yield reader._replace(sample_count=count, blocks=blocks)


def resolve_range(start_s: float, end_s: float | None) -> tuple[float, float]:
    """Return `start_s` rounded down to a frame, and `end_s` or infinity. Raise InputError if invalid."""
    end_s = math.inf if end_s is None else end_s
    if not 0 <= start_s < end_s:
        raise InputError(f"start must be at least 0 and before end, got {start_s:g} and {end_s:g} s")
    return math.floor(start_s * FRAMES_PER_SECOND + 1e-6) / FRAMES_PER_SECOND, end_s


def group_mono_files(paths: Sequence[Path]) -> list[tuple[Path, ...]]:
    """Return the recordings among `paths`: a single one if they are several and all mono."""

    def is_mono(path: Path) -> bool:
        try:
            with AudioInput((path.expanduser(),)).open() as reader:
                return reader.channel_count == 1
        except InputError:
            return False

    if len(paths) > 1 and all(map(is_mono, paths)):
        return [tuple(paths)]
    return [(path,) for path in dict.fromkeys(paths)]


def _enter_reader(stack: ExitStack, path: Path, start_s: float) -> Reader:
    open_reader = open_media_reader if path.suffix.lower() in MEDIA_FORMATS else open_sound_reader
    return stack.enter_context(open_reader(path, start_s))


def _join_channels(readers: list[Reader], paths: tuple[Path, ...]) -> Reader:
    first = readers[0]
    for reader, path in zip(readers, paths):
        if reader.channel_count != 1 or path.suffix.lower() in MEDIA_FORMATS:
            raise InputError(f"{path} is not a mono WAV or FLAC file; give one for each microphone")
        if (reader.sample_rate, reader.sample_count) != (first.sample_rate, first.sample_count):
            raise InputError(
                f"it has {first.sample_count} samples at {first.sample_rate} Hz, but {path} has "
                f"{reader.sample_count} at {reader.sample_rate} Hz; give the channels of one recording"
            )
    names = [path.name for path in paths]
    numeric_order = sorted(names, key=lambda name: re.sub(r"\d+", lambda match: match[0].zfill(20), name))
    if names == sorted(names) != numeric_order:
        raise InputError(
            "the mono files are in alphabetical order, which puts 10 before 2; list them in the order of "
            "the microphones"
        )
    blocks = (np.hstack(channels) for channels in zip(*(reader.blocks for reader in readers)))
    return first._replace(channel_count=len(readers), blocks=blocks)


def _limit_blocks(blocks: Iterator[SampleArray], sample_count: int) -> Iterator[SampleArray]:
    for block in blocks:
        yield block[:sample_count]
        if (sample_count := sample_count - len(block)) <= 0:
            return
