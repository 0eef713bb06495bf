"""Recording of a live stream to a file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile

from auricle.audio.streams import AudioStream, Block
from auricle.errors import InputError

_FORMATS = {".wav": "RF64", ".flac": "FLAC"}
_FLAC_MAX_CHANNELS = 8
_FLAC_COMPRESSION = 0.25  # The highest level with blocks of 1152 samples; a kill loses the current block.
# libsndfile command ids.
_SFC_RF64_AUTO_DOWNGRADE = 0x1210
_SFC_SET_UPDATE_HEADER_AUTO = 0x1061


def check_recording_path(path: Path) -> None:
    """Raise InputError unless `path` is a new file with the suffix .wav or .flac."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path} has an unsupported suffix for a recording; use .wav or .flac")
    if path.exists():
        raise InputError(f"{path} exists, and a recording is never overwritten; choose another name")


def enable_header_updates(file: soundfile.SoundFile) -> None:
    """Make the header of `file` valid after each write."""
    _enable_option(file, _SFC_SET_UPDATE_HEADER_AUTO)


def _enable_option(file: soundfile.SoundFile, command: int) -> None:
    soundfile._snd.sf_command(file._file, command, soundfile._ffi.NULL, 1)


@contextmanager
def open_recorder(path: Path, stream: AudioStream) -> Iterator[Callable[[Block], None]]:
    """Create a recording. It is written in place, so that it survives a killed process.

    Args:
        path: A new .wav or .flac file.
        stream: Provides the sample rate, channel count and subtype.

    Yields:
        A function that appends a block, preceded by silence for its dropped samples.
    """
    format = _FORMATS[path.suffix.lower()]
    subtype = stream.subtype
    if format == "FLAC":
        if stream.channel_count > _FLAC_MAX_CHANNELS:
            raise InputError(f"FLAC holds at most {_FLAC_MAX_CHANNELS} channels; record to a .wav file")
        subtype = subtype if subtype == "PCM_16" else "PCM_24"

    def write_block(block: Block) -> None:
        for start in range(0, block.dropped_sample_count, stream.sample_rate):
            file.write(
                np.zeros((min(block.dropped_sample_count - start, stream.sample_rate), stream.channel_count))
            )
        file.write(block.samples)

    try:
        with (
            path.open("xb") as raw_file,
            soundfile.SoundFile(
                raw_file.fileno(),
                "w",
                stream.sample_rate,
                stream.channel_count,
                subtype,
                format=format,
                closefd=False,
                compression_level=_FLAC_COMPRESSION if format == "FLAC" else None,
            ) as file,
        ):
            if format == "RF64":
                _enable_option(file, _SFC_RF64_AUTO_DOWNGRADE)
                enable_header_updates(file)
            yield write_block
    except soundfile.LibsndfileError, AssertionError:  # soundfile reports a short write by assertion.
        raise OSError(f"writing {path} failed; check that the disk is not full") from None
