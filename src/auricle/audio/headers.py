"""Recovery of audio files whose recorder was killed before it wrote the final length."""

import io
import logging
import mmap
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from auricle.errors import InputError

_logger = logging.getLogger(__name__)

_RAW_SUBTYPES = frozenset(
    {"PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}
)
_MAX_CHUNK_COUNT = 1000
_ID3V1_SIZE = 128
_FLAC_LENGTH_BITS = 36
_FLAC_LENGTH_FIELD = slice(21, 26)  # The low 36 bits are STREAMINFO's sample count; 0 means unknown.
_FLAC_READ_SIZE = 64  # Samples per read; a decoder error discards at most this many.
_FLAC_MAX_TAIL_BYTES = 1 << 18  # Undecodable bytes that one incomplete frame can explain.


class _ChunkLayout(NamedTuple):
    """The chunk structure of a container format. Sizes are in bytes."""

    first_chunk_offset: int
    header: struct.Struct  # Chunk id and chunk size.
    alignment: int
    data_id: bytes
    size_bias: int = 0  # Header bytes that the size field includes.
    data_prefix_size: int = 0  # Bytes between the data chunk's header and the first sample.


_RIFF_LAYOUT = _ChunkLayout(12, struct.Struct("<4sI"), 2, b"data")
_LAYOUTS = {
    b"RIFF": _RIFF_LAYOUT,
    b"RF64": _RIFF_LAYOUT,
    b"riff": _ChunkLayout(40, struct.Struct("<4s12xQ"), 8, b"data", size_bias=24),
    b"FORM": _ChunkLayout(12, struct.Struct(">4sI"), 2, b"SSND", data_prefix_size=8),
    b"caff": _ChunkLayout(8, struct.Struct(">4sQ"), 1, b"data", data_prefix_size=4),
}


class _FileView(io.RawIOBase):
    """A copy-on-write view of a file, starting at byte `offset`."""

    def __init__(self, path: Path, offset: int = 0) -> None:
        with path.open("rb") as file:
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._offset = offset
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, len(self.data) - self._offset)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._offset + self._position
        content = self.data[start : start + size if size >= 0 else None]
        self._position += len(content)
        return content

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


class _SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """Skips the seek that soundfile makes after each read, which fails when the length is unknown."""

    def seekable(self) -> bool:
        return False


def reopen_unfinished(path: Path, file: soundfile.SoundFile) -> soundfile.SoundFile | None:
    """Reopen a file whose header does not cover all of its samples. The file is not modified.

    Args:
        path: The audio file.
        file: The same file, as libsndfile opened it.

    Returns:
        A reader of all samples, or None if the header is correct.
    """
    if not path.is_file():
        return None
    if file.format == "FLAC":
        return _reopen_flac(path) if file.frames >> _FLAC_LENGTH_BITS else None
    if file.subtype not in _RAW_SUBTYPES:
        return None
    with path.open("rb") as raw_file, mmap.mmap(raw_file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        layout = _LAYOUTS.get(data[:4])
        offset = layout and _find_unfinished_data(data, layout)
    if not (layout and offset):
        return None
    _logger.debug("%s has a stale length; reading all samples from byte %d", path, offset)
    default_endian = "BIG" if layout.header.format.startswith(">") else "LITTLE"
    endian = default_endian if file.endian == "FILE" else file.endian
    view = _FileView(path, offset)
    return soundfile.SoundFile(view, "r", file.samplerate, file.channels, file.subtype, endian, "RAW")


def _find_unfinished_data(data: mmap.mmap, layout: _ChunkLayout) -> int | None:
    """Return the offset of the first sample if samples continue past the data chunk's stated size."""
    offset = layout.first_chunk_offset
    for _ in range(_MAX_CHUNK_COUNT):
        if offset + layout.header.size > len(data):
            break
        chunk_id, size = layout.header.unpack_from(data, offset)
        offset += layout.header.size
        if chunk_id == layout.data_id and data[:4] == b"RF64":
            (size,) = struct.unpack_from("<Q", data, 28)  # The data size in the ds64 chunk.
        end = offset + max(size - layout.size_bias, 0)
        if chunk_id == layout.data_id:
            is_complete = any(_is_metadata(data, end + pad, layout) for pad in (-end % layout.alignment, 0))
            return None if is_complete else offset + layout.data_prefix_size
        offset = end + -end % layout.alignment
    return None


def _is_metadata(data: mmap.mmap, offset: int, layout: _ChunkLayout) -> bool:
    """Return whether the bytes from `offset` to the end of the file are chunks or tags, not samples."""
    for _ in range(_MAX_CHUNK_COUNT):
        remaining = len(data) - offset
        tag = data[offset : offset + 3]
        if remaining < layout.header.size or tag == b"ID3" or (tag, remaining) == (b"TAG", _ID3V1_SIZE):
            return True
        chunk_id, size = layout.header.unpack_from(data, offset)
        end = offset + layout.header.size + max(size - layout.size_bias, 0)
        if not (chunk_id.isascii() and chunk_id.decode().isprintable()) or end > len(data):
            return False
        offset = end + -end % layout.alignment
    return True


def _reopen_flac(path: Path) -> soundfile.SoundFile:
    """Count the samples by decoding, and write the count into a private copy of the header."""
    view = _FileView(path)
    sample_count = 0
    with _SequentialSoundFile(view) as file:
        block = np.empty((_FLAC_READ_SIZE, file.channels), np.int32)
        try:
            while read_count := file.buffer_read_into(block, "int32"):
                sample_count += read_count
        except soundfile.LibsndfileError:
            if len(view.data) - view.tell() > _FLAC_MAX_TAIL_BYTES:
                raise
    if not sample_count:
        raise InputError("the audio is empty; record again")
    start = view.data.find(b"fLaC")
    field = slice(start + _FLAC_LENGTH_FIELD.start, start + _FLAC_LENGTH_FIELD.stop)
    view.data[field] = (int.from_bytes(view.data[field]) | sample_count).to_bytes(5)
    view.seek(0)
    return soundfile.SoundFile(view)
