"""The first audio stream of an MP4 or Matroska file, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.files import Reader, check_file
from auricle.errors import InputError
from auricle.io import MEDIA_FORMATS

_SAMPLES_PER_BLOCK = 1 << 15
_UNKNOWN_DURATION_S = 3600  # Assumed for the progress of a stream that was never finalized.


@contextmanager
def open_media_reader(path: Path, start_s: float) -> Iterator[Reader]:
    """Yield a reader of `path` from `start_s` on. Its `sample_count` is the container's estimate."""
    check_file(path)
    try:
        import av
    except ImportError:
        raise InputError(
            "this format needs PyAV; install Auricle with its media extra: pip install '.[media]'"
        ) from None

    def generate_blocks(stream: Any) -> Iterator[FloatArray]:
        resampler = av.AudioResampler("flt", frame_size=_SAMPLES_PER_BLOCK)
        skipped_count = round(start_s * stream.rate)
        for frame in chain(container.decode(stream), [None]):
            for converted in resampler.resample(frame):
                block: FloatArray = np.asarray(converted.to_ndarray(), np.float32).reshape(
                    -1, stream.channels
                )
                if skipped_count < len(block):
                    yield block[max(skipped_count, 0) :]
                skipped_count -= len(block)

    try:
        # With a file object and a fixed format, FFmpeg opens no other file or address.
        with path.open("rb") as file, av.open(file, "r", MEDIA_FORMATS[path.suffix.lower()]) as container:
            if not container.streams.audio:
                raise InputError("it has no audio; give a recording with the raw microphone channels")
            stream = container.streams.audio[0]
            codec = stream.codec_context.codec
            yield Reader(
                sample_rate=stream.rate,
                channel_count=stream.channels,
                sample_count=round(
                    (container.duration or _UNKNOWN_DURATION_S * av.time_base) / av.time_base * stream.rate
                ),
                blocks=generate_blocks(stream),
                lossy_codec=None if codec.lossless else codec.name.upper(),
            )
    except av.FFmpegError as error:
        raise InputError(f"it cannot be decoded ({error.strerror}); give a complete file") from None
