"""Block-wise reading of audio files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import soundfile

from auricle.arraytypes import FloatArray, SampleArray
from auricle.audio.headers import reopen_unfinished
from auricle.errors import InputError

_VALUES_PER_BLOCK = 1 << 18
# The Ogg channel that holds each WAV channel (Vorbis I, section 4.3.9).
_OGG_CHANNELS = {
    3: [0, 2, 1],
    5: [0, 2, 1, 3, 4],
    6: [0, 2, 1, 5, 3, 4],
    7: [0, 2, 1, 6, 5, 3, 4],
    8: [0, 2, 1, 7, 5, 6, 3, 4],
}
_OPUS_MAPPING_OFFSET = 18  # In the identification header (RFC 7845, section 5.1). Family 1 has that order.
_OGG_HEADER_BYTES = 4096
_LOSSY_CODECS = {"MPEG_LAYER_II": "MP2", "MPEG_LAYER_III": "MP3", "OPUS": "Opus", "VORBIS": "Vorbis"}


class Reader(NamedTuple):
    """An open recording.

    Attributes:
        sample_rate: In Hz.
        channel_count: Channels per block.
        sample_count: The recording's length.
        blocks: Each of shape (samples, channels).
        lossy_codec: The name of a perceptual codec, or None.
        is_b_format: Whether it declares Ambisonics in the FuMa convention.
    """

    sample_rate: float
    channel_count: int
    sample_count: int
    blocks: Iterator[SampleArray]
    lossy_codec: str | None = None
    is_b_format: bool = False


def check_file(path: Path) -> None:
    """Raise InputError if `path` is missing or a directory."""
    if not path.exists() or path.is_dir():
        raise InputError(
            "this is a directory; name the files in it" if path.is_dir() else "there is no such file"
        )


@contextmanager
def open_sound_reader(path: Path, start_s: float) -> Iterator[Reader]:
    """Yield a reader of the audio file `path`, whose blocks begin at `start_s`."""
    with open_audio(path) as file:
        if start_s:
            file.seek(min(round(start_s * file.samplerate), file.frames))
        block_size = _VALUES_PER_BLOCK // max(file.channels, 4)
        codec = _LOSSY_CODECS.get(file.subtype)
        yield Reader(
            file.samplerate,
            file.channels,
            file.frames,
            read_blocks(file, block_size),
            codec,
            is_b_format(file),
        )


@contextmanager
def open_audio(path: Path) -> Iterator[soundfile.SoundFile]:
    """Open an audio file for reading, including one whose header has a stale length.

    Raises:
        InputError: `path` is not a readable audio file.
    """
    check_file(path)
    try:
        with (
            soundfile.SoundFile(path if os.name == "nt" else os.fsencode(path)) as file,
            file if (recovered := reopen_unfinished(path, file)) is None else recovered as reader,
        ):
            yield reader
    except (soundfile.LibsndfileError, TypeError) as error:
        if isinstance(error, TypeError) and path.suffix.lower() != ".raw":
            raise
        cause = getattr(error, "error_string", "it has no header").rstrip(". ").lower()
        raise InputError(f"it cannot be read as audio ({cause}); give a complete WAV or FLAC file") from None


def read_blocks(file: soundfile.SoundFile, block_size: int | None = None) -> Iterator[FloatArray]:
    """Yield the rest of `file` as float32 blocks (`block_size`, channels), in the channel order of WAV.

    Raises:
        InputError: The channel order is ambiguous.
    """
    order = _find_channel_order(file)
    while len(
        block := file.read(block_size or _VALUES_PER_BLOCK // file.channels, "float32", always_2d=True)
    ):
        yield block[:, order]


def is_b_format(file: soundfile.SoundFile) -> bool:
    """Return whether the header of `file` declares Ambisonics in the FuMa convention, as in .amb."""
    return "Ambisonic B" in file.extra_info


def _find_channel_order(file: soundfile.SoundFile) -> list[int] | slice:
    if file.format != "OGG" or file.channels not in _OGG_CHANNELS:
        return slice(None)
    with Path(os.fsdecode(file.name)).open("rb") as raw_file:
        header = raw_file.read(_OGG_HEADER_BYTES).lower()
    is_opus = file.subtype == "OPUS"
    if is_opus and header[header.find(b"opushead") + _OPUS_MAPPING_OFFSET] != 1:
        return slice(None)
    if b"encoder=libsndfile" in header or (is_opus and b"encoder=" not in header):
        raise InputError(
            "its channel order is ambiguous, because libsndfile writes Ogg without the reordering that the "
            "format requires; convert it to WAV or FLAC with the program that wrote it"
        )
    return _OGG_CHANNELS[file.channels]
