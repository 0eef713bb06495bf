"""The path from audio blocks to candidate directions: framing, monitoring and estimation."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from auricle.arraytypes import FloatArray, IntArray, SampleArray
from auricle.diagnostics.channel_monitor import ChannelMonitor
from auricle.diagnostics.coherence_monitor import CoherenceMonitor
from auricle.diagnostics.gain_equalizer import GainEqualizer
from auricle.diagnostics.geometry_monitor import GeometryMonitor
from auricle.diagnostics.zero_delay import ZeroDelayFilter
from auricle.dsp.framing import FrameBatcher, check_finite, check_sample_rate
from auricle.dsp.timebase import FRAMES_PER_SECOND, PASSBAND_FRACTION, SAMPLE_RATE
from auricle.errors import AuricleWarning, InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.loading import match_channel_count
from auricle.methods.protocol import EstimatorConfig, NullEstimator
from auricle.methods.registry import find_method, select_default_method
from auricle.parallel import get_default_thread_count, limit_blas_threads
from auricle.pipeline.bands import create_outer_bands
from auricle.pipeline.options import Options
from auricle.tracking.inputs import CandidateBatch, StreamStatus

_logger = logging.getLogger(__name__)

_VALUES_PER_CHUNK = 1 << 18
_MAX_THREADS = 16


class Engine:
    """Runs one method on one stream, in constant memory.

    The estimator restarts, in a new epoch, whenever the set of live microphones changes. An epoch also
    starts when a geometry that fitted stops fitting, and when it fits again.

    Args:
        array: The microphones.
        sample_rate: Of the stream, in Hz.
        channel_count: Channels in the stream.
        options: Selects the method, band, lookahead and number of candidates.
        lossy_codec: The name of the stream's codec, or None if it is lossless.
        map_directions: Unit vectors at which the candidates get maps, shape (directions, 3).
        has_candidates: If False, a method may skip everything but its maps.

    Attributes:
        array: The array, configured for `channel_count`.
        method: The selected method.
        on_batch: If set, is called with each batch of one live channel, shape (samples,), at 16 kHz.
    """

    @limit_blas_threads()
    def __init__(
        self,
        array: Array,
        sample_rate: float,
        channel_count: int,
        options: Options,
        lossy_codec: str | None = None,
        map_directions: FloatArray | None = None,
        has_candidates: bool = True,
    ) -> None:
        check_sample_rate(sample_rate)
        self.array = match_channel_count(array, channel_count)
        self.method = find_method(options.method or select_default_method(self.array))
        if options.speech_only and not self.method.detects_speech:
            raise InputError(
                f"{self.method.name} cannot tell speech from other sounds; use the method pinna with "
                "speech_only"
            )
        if map_directions is not None and not self.method.has_map:
            raise InputError(
                f"{self.method.name} has no map over direction; use the method pinna or srp-phat"
            )
        self.on_batch: Callable[[FloatArray], None] | None = None
        self._channel_count = channel_count
        self._channel_monitor = ChannelMonitor(self.array, channel_count)
        self._coherence_monitor = CoherenceMonitor(self.array)
        self._equalizer = GainEqualizer(self.array)
        self._zero_delay_filter = ZeroDelayFilter(self.array.coverage, lossy_codec)
        self._frame_count = 0
        self._epoch = -1
        self._epoch_start_frame = 0
        self._mismatch: str | None = None  # Of the current epoch.
        self._mismatch_warned = False
        self._mismatched_epochs: frozenset[int] = frozenset()
        self._config = EstimatorConfig(
            candidate_count=options.candidate_count,
            is_map_only=not has_candidates,
            band_hz=None if options.band is None else (float(options.band[0]), float(options.band[1])),
            max_frequency_hz=0.49 * SAMPLE_RATE
            if sample_rate >= SAMPLE_RATE
            else PASSBAND_FRACTION * sample_rate,
            causal=options.causal,
            thread_count=min(options.threads or get_default_thread_count(), _MAX_THREADS),
            input_rate_hz=sample_rate,
            map_directions=map_directions,
        )
        self._uses_speech_band, self._outer_bands = create_outer_bands(
            self.array, options.method, self._config, options.speech_only
        )
        microphone_count = self.array.microphone_count
        batch_frame_count = 1 if options.causal else int(np.clip(256 // microphone_count, 4, 32))
        self._batcher = FrameBatcher(sample_rate, microphone_count, batch_frame_count)
        indices = self.array.channel_indices
        self._columns = slice(None) if np.array_equal(indices, np.arange(channel_count)) else indices
        _logger.debug("%s on %s at %g Hz: %s", self.method.name, self.array.name, sample_rate, self._config)
        self._start_estimator(np.arange(microphone_count))

    @property
    def duration_s(self) -> float:
        """Duration of the input so far, in seconds."""
        return self._batcher.duration_s

    def push(self, block: SampleArray) -> list[CandidateBatch]:
        """Consume a `block` (samples, channels), and return the candidates that it completes.

        Raises:
            InputError: A sample is not finite. The engine's state is then unchanged.
        """
        stride = _VALUES_PER_CHUNK // self._channel_count
        chunks = [block[start : start + stride] for start in range(0, len(block), stride)]
        if block.dtype.kind == "f":
            for chunk in chunks:
                check_finite(chunk[:, self._columns], self.array.channel_indices)
        results = []
        for chunk in chunks:
            self._channel_monitor.update_spares(chunk)
            samples = chunk[:, self._columns].astype(np.float32, copy=False)
            for band in self._outer_bands:
                band.push(samples, self._live_indices)
            for batch in self._batcher.push(samples):
                results += self._process_batch(batch, final=False)
        return results

    def flush(self) -> list[CandidateBatch]:
        """End the stream, and return the remaining candidates."""
        for band in self._outer_bands:
            band.push(np.zeros((0, self.array.microphone_count), np.float32), self._live_indices, final=True)
        *batches, remainder = self._batcher.flush()
        results = [result for batch in batches for result in self._process_batch(batch, final=False)]
        return results + self._process_batch(remainder, final=True)

    def process_blocks(self, blocks: Iterable[SampleArray]) -> Iterator[CandidateBatch]:
        """Yield the candidates of a complete recording, given as `blocks` of shape (samples, channels)."""
        for block in blocks:
            yield from self.push(block)
        yield from self.flush()

    def get_status(self) -> StreamStatus:
        """Return the stream's state, and warn once per epoch about a geometry mismatch."""
        monitor = self._channel_monitor
        return StreamStatus(
            frame_count=self._frame_count,
            duration_s=self.duration_s,
            channel_fault=None if monitor.was_usable else monitor.fault,
            fatal_error=monitor.get_fatal_error() if self._frame_count else None,
            mismatched_epochs=self._find_mismatched_epochs(),
            has_directional_sound=self._geometry_monitor.has_directional_sound,
            outer_band_hz=max((band.detected_hz for band in self._outer_bands), default=0),
        )

    def get_final_status(self) -> StreamStatus:
        """Return `get_status` after `flush`. Raise InputError if no part of the recording was usable."""
        status = self.get_status()
        if not status.duration_s:
            raise InputError("the audio is empty; record again")
        if status.fatal_error:
            raise InputError(status.fatal_error)
        return status

    def _find_mismatched_epochs(self) -> frozenset[int]:
        if not (mismatch := self._mismatch):
            return self._mismatched_epochs
        if not self._mismatch_warned:
            start_s = self._epoch_start_frame / FRAMES_PER_SECOND
            scope = f" from {start_s:.1f} s on" if start_s else ""
            remedy = "run `auricle check` on a recording"
            message = f"{mismatch}, so no direction is reported with confidence{scope}; {remedy}"
            warnings.warn(message, AuricleWarning, stacklevel=2)
            self._mismatch_warned = True
        return self._mismatched_epochs | {self._epoch}

    def _start_epoch(self) -> None:
        self._mismatched_epochs = self._find_mismatched_epochs()
        self._epoch += 1
        self._epoch_start_frame = self._frame_count
        self._mismatch = None
        self._mismatch_warned = False

    def _start_estimator(self, live_indices: IntArray) -> None:
        """Create the estimator and the geometry monitor for the microphones at `live_indices`."""
        live_array = self.array.subset(live_indices)
        self._start_epoch()
        self._live_indices = live_indices
        self._used_indices = live_indices[self.method.select_microphones(live_array)]
        used_array = self.array.subset(self._used_indices)
        self._coverage = used_array.coverage
        self._geometry_monitor: GeometryMonitor = GeometryMonitor(live_array)
        self._estimator = (
            self.method.create_estimator(used_array, self._config)
            if self._uses_speech_band
            else NullEstimator(self._config)
        )
        channels = format_list(used_array.channel_indices + 1)
        _logger.debug("using channels %s from frame %d", channels, self._frame_count)
        if self._coverage.kind != live_array.coverage.kind:
            message = (
                f"{self.method.name} uses only channels {channels}, which give {self._coverage.describe()}"
            )
            warnings.warn(message, AuricleWarning, stacklevel=2)

    @limit_blas_threads()
    def _process_batch(self, batch: FloatArray, *, final: bool) -> list[CandidateBatch]:
        results = []
        batch = (
            batch * self.array.corrections[:, None] if self.array.inverted or self.array.gains_db else batch
        )
        self._channel_monitor.update(batch)
        batch = self._coherence_monitor.apply(batch, self._channel_monitor.live)
        live_mask = self._channel_monitor.live & ~self._coherence_monitor.noise_mask
        live_mask = live_mask if live_mask.sum() > 1 else self._channel_monitor.live
        batch = self._equalizer.apply(batch, live_mask)
        live_indices = np.flatnonzero(live_mask)
        if self.on_batch:
            self.on_batch(batch[live_indices[0] if len(live_indices) else 0])
        if self._channel_monitor.fault:
            batch = np.zeros_like(batch)
        elif not np.array_equal(live_indices, self._live_indices):
            results = self._estimate(batch[self._used_indices, :0], final=True)
            self._start_estimator(live_indices)
        monitor = self._geometry_monitor
        was_confirmed = monitor.was_confirmed
        monitor.update(_select_rows(batch, self._live_indices))
        if was_confirmed and bool(monitor.geometry_mismatch) != bool(self._mismatch):
            self._start_epoch()
        self._mismatch = monitor.geometry_mismatch
        return results + self._estimate(_select_rows(batch, self._used_indices), final=final)

    def _estimate(self, samples: FloatArray, *, final: bool) -> list[CandidateBatch]:
        candidates = self._estimator.push(samples, final=final)
        for band in self._outer_bands:
            candidates = band.merge(candidates)
        if not len(candidates.directions):
            return []
        candidates = self._zero_delay_filter.apply(candidates)
        batch = CandidateBatch(
            first_frame=self._frame_count, candidates=candidates, coverage=self._coverage, epoch=self._epoch
        )
        self._frame_count += len(candidates.directions)
        return [batch]


def _select_rows(batch: FloatArray, indices: IntArray) -> FloatArray:
    return batch if len(indices) == len(batch) else batch[indices]
