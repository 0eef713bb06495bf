"""Live audio streams: from a pipe, or from a file in real time."""

import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.files import is_b_format, open_audio, read_blocks
from auricle.errors import InputError, format_list, prefix_errors

BLOCK_S = 0.02
_BYTES_PER_SAMPLE = {"s16le": 2, "s24le": 3, "s32le": 4, "f32le": 4}
_ALSA_NAMES = {"s16_le": "s16le", "s24_3le": "s24le", "s32_le": "s32le", "float_le": "f32le"}
_WAV_ENCODINGS = {(1, 16): "s16le", (1, 24): "s24le", (1, 32): "s32le", (3, 32): "f32le"}
_MAX_HEADER_BYTES = 1 << 20


class Block(NamedTuple):
    """Consecutive samples of a stream.

    Attributes:
        samples: Shape (samples, channels), with full scale at 1.
        dropped_sample_count: Samples lost immediately before these.
    """

    samples: FloatArray
    dropped_sample_count: int = 0


class AudioStream(NamedTuple):
    """A source of blocks.

    Attributes:
        sample_rate: In Hz.
        channel_count: Channels per block.
        blocks: Blocks in order. Iteration waits for the source.
        subtype: The libsndfile subtype in which to record the stream.
        is_b_format: Whether the source declares Ambisonics in the FuMa convention.
    """

    sample_rate: int
    channel_count: int
    blocks: Iterator[Block]
    subtype: str = "PCM_24"
    is_b_format: bool = False


def open_pipe_stream(
    pipe: BufferedReader, sample_rate: int | None, channel_count: int, encoding: str
) -> AudioStream:
    """Read raw interleaved samples or a WAV stream. A WAV header overrides the other arguments.

    Args:
        pipe: The byte stream.
        sample_rate: In Hz. Required for raw samples.
        channel_count: Channels of raw samples.
        encoding: s16le, s24le, s32le, f32le, or ALSA's name for one of them.
    """
    encoding = _ALSA_NAMES.get(encoding.lower(), encoding.lower())
    if encoding not in _BYTES_PER_SAMPLE:
        raise InputError(f"the encoding {encoding!r} is unknown; use {format_list(_BYTES_PER_SAMPLE, 'or')}")
    prefix = pipe.read(12)
    if prefix[:4] in (b"RIFF", b"RF64") and prefix[8:] == b"WAVE":
        prefix = b""
        sample_rate, channel_count, encoding = _read_wav_header(pipe)
    if not sample_rate:
        raise InputError("raw samples have no header, so the sample rate is unknown; give it with --rate")
    subtype = {"s16le": "PCM_16", "s24le": "PCM_24", "s32le": "PCM_32", "f32le": "FLOAT"}[encoding]
    return AudioStream(
        sample_rate, channel_count, _read_pipe_blocks(pipe, prefix, channel_count, encoding), subtype
    )


@contextmanager
def open_file_stream(path: Path) -> Iterator[AudioStream]:
    """Stream the audio file at `path`, paced in real time."""

    def generate_blocks() -> Iterator[Block]:
        start_time = time.monotonic()
        for samples in read_blocks(file, round(BLOCK_S * file.samplerate)):
            time.sleep(max(start_time + file.tell() / file.samplerate - time.monotonic(), 0))
            yield Block(samples)

    with prefix_errors(path), open_audio(path) as file:
        yield AudioStream(file.samplerate, file.channels, generate_blocks(), is_b_format=is_b_format(file))


def _read_pipe_blocks(
    pipe: BufferedReader, buffer: bytes, channel_count: int, encoding: str
) -> Iterator[Block]:
    frame_size = channel_count * _BYTES_PER_SAMPLE[encoding]
    while chunk := pipe.read1(1 << 16):
        buffer += chunk
        if complete_size := len(buffer) // frame_size * frame_size:
            yield Block(_decode_samples(buffer[:complete_size], encoding).reshape(-1, channel_count))
            buffer = buffer[complete_size:]


def _decode_samples(data: bytes, encoding: str) -> FloatArray:
    if encoding == "f32le":
        return np.frombuffer(data, "<f4")
    size = _BYTES_PER_SAMPLE[encoding]
    widened = np.pad(np.frombuffer(data, np.uint8).reshape(-1, size), ((0, 0), (4 - size, 0)))
    return widened.view("<i4").astype(np.float32) / 2**31


def _read_wav_header(pipe: BufferedReader) -> tuple[int, int, str]:
    """Consume the header and return the sample rate, channel count and encoding.

    The data length is ignored, because a recorder that writes to a pipe cannot know it.
    """
    format_chunk = b""
    header_size = 0
    while len(chunk_header := pipe.read(8)) == 8 and chunk_header[:4] != b"data":
        size = int.from_bytes(chunk_header[4:], "little")
        if (header_size := header_size + 8 + size) > _MAX_HEADER_BYTES:
            break
        chunk = pipe.read(size + size % 2)
        format_chunk = chunk if chunk_header[:4] == b"fmt " else format_chunk
    tag, channel_count, sample_rate, _, frame_size, _ = struct.unpack_from(
        "<HHIIHH", format_chunk.ljust(16, b"\0")
    )
    tag = int.from_bytes(format_chunk[24:26], "little") if tag == 0xFFFE else tag
    encoding = _WAV_ENCODINGS.get((tag, 8 * frame_size // max(channel_count, 1)))
    if chunk_header[:4] != b"data" or not (encoding and channel_count):
        raise InputError(
            "the WAV stream is truncated, or does not have 16, 24 or 32 bits per sample; record with -f "
            "S16_LE"
        )
    return sample_rate, channel_count, encoding
