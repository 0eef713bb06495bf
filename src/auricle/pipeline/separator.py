"""`Separator`: separation of a stream."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray, SampleArray
from auricle.dsp.framing import check_finite
from auricle.errors import InputError
from auricle.geometry.loading import ArraySpec, match_channel_count
from auricle.parallel import limit_blas_threads
from auricle.pipeline.locator import Locator
from auricle.pipeline.options import build_fixed_rows
from auricle.pipeline.samples import BlockLayout
from auricle.results.rows import Frame
from auricle.separation.network import DEFAULT_MASKS, MaskNetwork
from auricle.separation.stream import StreamSeparator
from auricle.separation.synthesis import AudioPart, join_parts


class SeparatedBlock(NamedTuple):
    """What one call of a `Separator` completed.

    Attributes:
        frames: As from a `Locator`.
        start_sample: Index in the stream of the audio's first sample.
        sample_count: Length of the audio, which may be 0.
        audio: By track id, shape (`sample_count`,), at the input's rate and scale. A missing track is silent.
    """

    frames: list[Frame]
    start_sample: int
    sample_count: int
    audio: dict[int, FloatArray]


class Separator:
    """Tracks and separates the sources of a stream, with a delay of at most 288 ms.

    The result does not depend on the block boundaries.

    Args:
        array: Anything that `load_array` accepts.
        sample_rate: Of the stream, in Hz.
        directions: See `separate`, as for `masks`.
        **options: The keywords of `Locator`, except `follow` and `causal`.

    Raises:
        InputError: The array or an option is invalid.
    """

    def __init__(
        self,
        array: ArraySpec,
        sample_rate: float,
        *,
        directions: Sequence[tuple[float, float]] = (),
        masks: str | os.PathLike[str] = DEFAULT_MASKS,
        **options: Any,
    ) -> None:
        if options.pop("follow", False) or not options.pop("causal", True):
            raise InputError("a Separator is causal and returns every track; omit follow and causal")
        self._fixed_rows = build_fixed_rows(directions)
        self._locator = Locator(array, sample_rate, **options)
        self._network = MaskNetwork(masks)
        self.array = self._locator.array
        self.sample_rate = sample_rate
        self.reset()

    def reset(self) -> None:
        """Start a new stream: time restarts at 0, and track ids at 1."""
        self._locator.reset()
        self._layout = BlockLayout(self.array)
        self._stream: StreamSeparator | None = None
        self._buffered: list[SampleArray] = []
        self._output_count = 0

    def push(self, block: ArrayLike) -> SeparatedBlock:
        """Consume the next samples, of shape (samples, channels) or (channels, samples) and any length.

        Raises:
            InputError: The block is invalid, or the stream's channels are unusable.
        """
        samples = self._layout.convert_block(block)
        if not samples.size:
            return self._build_block([], [])
        array = match_channel_count(self.array, samples.shape[1])
        check_finite(samples[:, array.channel_indices], array.channel_indices)
        if not self._stream:
            self._stream = StreamSeparator(array, self.sample_rate, self._network)
            self._stream.add_rows(self._fixed_rows)
        self._buffered.append(samples.astype(np.float32))
        if sum(map(len, self._buffered)) < (size := self._stream.block_size):
            return self._build_block([], [])
        samples = np.concatenate(self._buffered)
        *blocks, remainder = np.split(samples, np.arange(size, len(samples) + 1, size))
        self._buffered = [remainder]
        return self._process_blocks(self._stream, blocks, final=False)

    def flush(self) -> SeparatedBlock:
        """End the stream and return the rest of its audio. The next `push` starts a new stream."""
        if not self._stream:
            return self._build_block([], [])
        result = self._process_blocks(self._stream, [np.concatenate(self._buffered)], final=True)
        self.reset()
        return result

    @limit_blas_threads()
    def _process_blocks(
        self, stream: StreamSeparator, blocks: list[SampleArray], final: bool
    ) -> SeparatedBlock:
        frames = []
        parts = []
        for block in blocks:
            new_frames = self._locator.push(block) + (self._locator.flush() if final else [])
            if self._fixed_rows:
                new_frames = [
                    Frame(frame.time_s, tuple(row.replace_time(frame.time_s) for row in self._fixed_rows))
                    for frame in new_frames
                ]
            else:
                stream.add_rows(row for frame in new_frames for row in frame.sources)
            frames += new_frames
            parts += stream.push(block)
        return self._build_block(frames, parts + stream.flush() if final else parts)

    def _build_block(self, frames: list[Frame], parts: list[AudioPart]) -> SeparatedBlock:
        sample_count, audio = join_parts(parts)
        self._output_count += sample_count
        return SeparatedBlock(frames, self._output_count - sample_count, sample_count, audio)
