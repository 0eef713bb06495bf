"""`Locator`: localization in a stream."""

import warnings
from collections.abc import Callable, Sequence

from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray
from auricle.errors import AuricleWarning, InputError
from auricle.geometry.loading import ArraySpec, load_array
from auricle.methods.registry import MethodSpec
from auricle.pipeline.engine import Engine
from auricle.pipeline.options import DEFAULT_MIN_CONFIDENCE, Options
from auricle.pipeline.samples import BlockLayout
from auricle.results.columns import iterate_frames
from auricle.results.rows import Frame
from auricle.tracking.builder import TrackBuilder
from auricle.tracking.inputs import CandidateBatch, StreamStatus

_FAULT_TIMEOUT_FRAMES = 10  # A stream with sound but unusable channels is refused after this many frames.
_THIRD_ORDER_CHANNELS = 16


class Locator:
    """Finds and tracks sources in a stream. The frames do not depend on the block boundaries.

    Args:
        array: Anything that `load_array` accepts.
        sample_rate: Of the stream, in Hz.
        method: See `locate`, as for `sources`, `min_confidence`, `band`, `ignore`, `threads`,
            `speech_only` and `follow`.
        causal: If set, each frame is returned 0.15 s after its time stamp. Otherwise the frames are those of
            `locate`, and are returned in batches with a delay of several seconds.
        map_directions: Unit vectors (points, 3) at which to compute the spatial spectrum.
        on_map: Called with that spectrum, shape (points,), for each frame before it is returned.

    Raises:
        InputError: The array or an option is invalid.
    """

    def __init__(
        self,
        array: ArraySpec,
        sample_rate: float,
        *,
        method: MethodSpec | None = None,
        sources: int | None = None,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        band: tuple[float, float] | None = None,
        ignore: Sequence[tuple[float, float]] = (),
        causal: bool = True,
        threads: int | None = None,
        speech_only: bool = False,
        follow: bool = False,
        map_directions: FloatArray | None = None,
        on_map: Callable[[FloatArray], None] | None = None,
    ) -> None:
        self.array = load_array(array)
        self.sample_rate = sample_rate
        self._map_directions = map_directions
        self._on_map = on_map
        self._options = Options(
            method=method,
            sources=sources,
            min_confidence=min_confidence,
            band=band,
            ignore=ignore,
            causal=causal,
            threads=threads,
            speech_only=speech_only,
            follow=follow,
        )
        self.reset()

    def reset(self) -> None:
        """Start a new stream: time restarts at 0, and track ids at 1."""
        self._layout = BlockLayout(self.array)
        # Validate the options now. An Ambisonic stream may turn out to have the order that they need.
        may_be_third_order = self.array.for_channel_count(_THIRD_ORDER_CHANNELS)
        self._start_stream(_THIRD_ORDER_CHANNELS if may_be_third_order else self.array.required_channel_count)

    def push(self, block: ArrayLike) -> list[Frame]:
        """Consume the next samples.

        Args:
            block: Shape (samples, channels) or (channels, samples), of any length.

        Returns:
            The frames that are now complete, including silent ones.

        Raises:
            InputError: The block is invalid, or the stream's channels are unusable.
        """
        is_first = not self._layout.channel_count
        samples = self._layout.convert_block(block)
        if not samples.size:
            return []
        if is_first:
            self._start_stream(samples.shape[1])
        if not (batches := self._engine.push(samples)):
            return []
        status = self._engine.get_status()
        if status.channel_fault and status.frame_count >= _FAULT_TIMEOUT_FRAMES:
            raise InputError(status.channel_fault)
        return self._build_frames(batches, status)

    def flush(self) -> list[Frame]:
        """End the stream and return its remaining frames. The next `push` starts a new stream."""
        batches = self._engine.flush()
        status = self._engine.get_status()
        frames = self._build_frames(batches, status) if batches else []
        self.reset()
        if status.fatal_error:
            warnings.warn(status.fatal_error, AuricleWarning, stacklevel=2)
        return frames

    def _start_stream(self, channel_count: int) -> None:
        self._engine = Engine(
            self.array, self.sample_rate, channel_count, self._options, map_directions=self._map_directions
        )
        config = self._options.build_tracking_config(self._engine.method.is_stateful)
        self._builder = TrackBuilder(self._engine.array.coverage, config)

    def _build_frames(self, batches: list[CandidateBatch], status: StreamStatus) -> list[Frame]:
        for batch in batches:
            self._builder.add_candidates(batch)
            if self._on_map:
                for values in batch.candidates.maps:
                    self._on_map(values)
        return list(
            iterate_frames(self._builder.pop_rows(status), range(batches[0].first_frame, status.frame_count))
        )
