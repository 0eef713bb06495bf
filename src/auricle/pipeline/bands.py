"""Sound outside the speech band. A higher band on a small array is a lower band on a larger one."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.diagnostics.aliases import AliasTest
from auricle.diagnostics.gain_equalizer import GainEqualizer
from auricle.diagnostics.outer_bands import (
    LOWER_BAND_HZ,
    UPPER_BAND_HZ,
    UpperBandDetector,
    find_low_source_hz,
)
from auricle.dsp.framing import FrameBatcher
from auricle.dsp.timebase import FRAMES_PER_SECOND, PASSBAND_FRACTION, SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.methods.merging import merge_frames, merge_sets
from auricle.methods.protocol import Candidates, EstimatorConfig
from auricle.methods.registry import MAX_COMPACT_APERTURE_M, NEAR_FIELD, MethodInfo, MethodSpec, find_method
from auricle.parallel import limit_blas_threads

_TOP_HZ = 7800.0  # Scaled sound must lie below this.
_MIN_OVERLAP_HZ = 1000.0  # A band with less than this on one side of UPPER_BAND_HZ is not split.
_LOW_BAND_HZ = 500.0  # A band that ends below this is not the methods' own.
MIN_FREQUENCY_HZ = 20.0
_MIN_SCALE = 1 / 8
_MIN_LOW_BAND_APERTURE_M = 0.3
_MAX_SCALED_APERTURE_M = 40.0
_MIN_TESTED_CONFIDENCE = 0.3
_ALIAS_DISCOUNT = 0.4
_HOLD_FRAMES = 10  # A gated band is analyzed for this long after it was last loud.

type Band = tuple[float, float]


def create_outer_bands(
    array: Array, method: MethodSpec | None, config: EstimatorConfig, speech_only: bool
) -> tuple[bool, list[OuterBand]]:
    """Return whether the band of `config` overlaps the speech band, and the parts of it that lie outside.

    Raises:
        InputError: The band lies above the recording's content.
    """
    rate_hz = config.input_rate_hz
    low_hz, high_hz = config.band_hz or (0, PASSBAND_FRACTION * rate_hz)
    if low_hz >= rate_hz / 2:
        raise InputError(
            f"band must start below half the sample rate, {rate_hz / 2:g} Hz, got {config.band_hz}; lower it"
        )
    high_hz = min(high_hz, rate_hz / 2)
    if high_hz <= _LOW_BAND_HZ or (low_hz > UPPER_BAND_HZ - _MIN_OVERLAP_HZ and high_hz > UPPER_BAND_HZ):
        return False, [OuterBand(array, method, config, (low_hz, high_hz), None)]
    bands = []
    if high_hz > UPPER_BAND_HZ + _MIN_OVERLAP_HZ and not speech_only:
        detector = UpperBandDetector(rate_hz, high_hz)
        bands.append(OuterBand(array, method, config, (UPPER_BAND_HZ, high_hz), detector.find_top_hz))
    if low_hz < LOWER_BAND_HZ / 2 and _resolves_low_band(array) and not speech_only:
        band_hz = max(low_hz, MIN_FREQUENCY_HZ), LOWER_BAND_HZ
        bands.append(OuterBand(array, method, config, band_hz, find_low_source_hz))
    return True, bands


class _ScaledRun:
    """Runs a method on sound up to `top_hz`, slowed down by a scale, and on an array enlarged by it."""

    def __init__(
        self, array: Array, method: MethodSpec | None, config: EstimatorConfig, band_hz: Band, top_hz: float
    ) -> None:
        info, scale = _select_method(array, method, top_hz)
        if array.aperture_m * scale > _MAX_SCALED_APERTURE_M:
            raise InputError(
                f"{array.name} is too wide for sound up to {top_hz:.0f} Hz; give a band that ends below "
                f"{_MAX_SCALED_APERTURE_M // array.aperture_m * _TOP_HZ:.0f} Hz"
            )
        self.scale = scale
        self._band_hz = band_hz[0] / scale, band_hz[1] / scale
        scaled_array = replace(array, steering=array.steering.scale(scale))
        self._alias_test = AliasTest(scaled_array) if scale > 1 and info.name != NEAR_FIELD else None
        self._pending_bins: deque[tuple[int, ...]] = deque()
        rate_hz = config.input_rate_hz / scale
        self._estimator = info.create_estimator(
            scaled_array,
            replace(
                config,
                band_hz=self._band_hz,
                max_frequency_hz=0.49 * min(rate_hz, SAMPLE_RATE),
                input_rate_hz=rate_hz,
            ),
        )
        self._batcher = FrameBatcher(rate_hz, array.microphone_count, max(round(scale), 1))
        self._equalizer = GainEqualizer(array)
        self._coverage = array.coverage
        self._candidate_count = config.candidate_count
        self._scaled_frames: list[Candidates] = []

    def push(self, block: FloatArray, final: bool) -> list[Candidates]:
        """Consume `block` (samples, microphones), and return the completed frames of the unscaled stream."""
        batches = self._batcher.push(block) + (self._batcher.flush() if final else [])
        for index, batch in enumerate(batches, 1):
            samples = self._equalizer.apply(batch, np.ones(len(batch), bool))
            if self._alias_test:
                self._pending_bins.append(self._alias_test.find_bins(samples[0], self._band_hz))
            self._scaled_frames += self._estimator.push(
                samples, final=final and index == len(batches)
            ).split_frames()
        results = []
        size = max(round(self.scale), 1)
        while len(self._scaled_frames) >= (1 if final else size):
            frames = Candidates.concatenate(self._scaled_frames[:size], self._candidate_count)
            del self._scaled_frames[:size]
            merged = merge_frames(frames, self._coverage)
            if self._alias_test:
                tested = np.flatnonzero(merged.confidence[0] >= _MIN_TESTED_CONFIDENCE)
                is_ambiguous = self._alias_test.find_ambiguous(
                    merged.directions[0, tested], self._pending_bins.popleft()
                )
                merged.confidence[0, tested[is_ambiguous]] *= _ALIAS_DISCOUNT
            merged = merged._replace(
                speech_probability=0 * merged.speech_probability, distance_m=merged.distance_m / self.scale
            )
            results += [merged] * max(round(1 / self.scale), 1)
        return results


class OuterBand:
    """Locates the sound in a band that the methods do not cover, and adds it to their candidates.

    Args:
        array: The microphones.
        method: The user's choice, or None for the default of the scaled array.
        config: The options of the unscaled method.
        band_hz: Its limits.
        detect: Maps a frame and its live microphones to the top of a source in the band, or 0. Only those
            frames are analyzed. With None, all are.

    Attributes:
        detected_hz: The latest such top, or 0.
    """

    def __init__(
        self,
        array: Array,
        method: MethodSpec | None,
        config: EstimatorConfig,
        band_hz: Band,
        detect: Callable[[FloatArray, IntArray], float] | None,
    ) -> None:
        self._array = array
        self._method = method
        self._config = config
        self._band_hz = band_hz
        self._detect = detect
        self.detected_hz = 0.0
        self._live_indices: IntArray = np.arange(array.microphone_count)
        self._run = None if detect else self._start_run(band_hz[1])
        self._buffered: list[FloatArray] = []
        self._buffered_count = 0
        self._frame_count = 0
        self._quiet_count = 0
        self._owed_count = 0  # Frames that the run has received but not returned.
        self._results: deque[Candidates | None] = deque()
        self._unscaled: Candidates | None = None

    def push(self, block: FloatArray, live_indices: IntArray, final: bool = False) -> None:
        """Consume a `block` (samples, microphones) at the input rate, of which `live_indices` are usable."""
        self._buffered.append(block.copy())
        self._buffered_count += len(block)
        if self._buffered_count >= self._get_frame_size() or final:
            self._process_buffer(live_indices, final)

    @limit_blas_threads()
    def _process_buffer(self, live_indices: IntArray, final: bool) -> None:
        samples = np.concatenate(self._buffered)
        while len(samples) >= (size := self._get_frame_size()) or (final and len(samples)):
            self._process_frame(samples[:size], live_indices if len(live_indices) > 1 else self._live_indices)
            samples = samples[size:]
        self._buffered = [samples]
        self._buffered_count = len(samples)
        if final:
            self._stop_run()

    def merge(self, candidates: Candidates) -> Candidates:
        """Queue the unscaled method's next `candidates`, and return the frames that both have completed."""
        count = self._config.candidate_count
        pending = (
            Candidates.concatenate([self._unscaled, candidates], count) if self._unscaled else candidates
        )
        ready_count = min(len(pending.directions), len(self._results))
        self._unscaled = pending.select_frames(slice(ready_count, None))
        ready = pending.select_frames(slice(ready_count))
        scaled_frames = [self._results.popleft() for _ in range(ready_count)]
        if not any(scaled_frames):
            return ready
        frames = [
            merge_sets(self._remove_leakage(frame, scaled), scaled, self._array.coverage) if scaled else frame
            for frame, scaled in zip(ready.split_frames(), scaled_frames)
        ]
        return Candidates.concatenate(frames, count)

    def _remove_leakage(self, frame: Candidates, scaled: Candidates) -> Candidates:
        """A dominant low sound leaks into the speech band, where its delays give a wrong direction."""
        if self._band_hz[1] > _LOW_BAND_HZ or not (scaled.confidence >= 0.5).any():
            return frame
        return frame._replace(confidence=np.where(frame.speech_probability >= 0.5, frame.confidence, -1))

    def _get_frame_size(self) -> int:
        samples_per_frame = self._config.input_rate_hz / FRAMES_PER_SECOND
        return round((self._frame_count + 1) * samples_per_frame) - round(
            self._frame_count * samples_per_frame
        )

    def _process_frame(self, samples: FloatArray, live_indices: IntArray) -> None:
        self._frame_count += 1
        top_hz = self._detect(samples, live_indices) if self._detect else self._band_hz[1]
        self.detected_hz = top_hz if top_hz and self._detect else self.detected_hz
        self._quiet_count = 0 if top_hz else self._quiet_count + 1
        has_changed = not np.array_equal(live_indices, self._live_indices)
        if self._run and (
            has_changed
            or self._quiet_count > _HOLD_FRAMES
            or _compute_scale(top_hz) > max(self._run.scale, 1)
        ):
            self._stop_run()
        self._live_indices = live_indices
        if top_hz and not self._run:
            self._run = self._start_run(top_hz)
        if not self._run:
            self._results.append(None)
            return
        self._owed_count += 1
        self._collect(self._run.push((samples * self._array.corrections)[:, live_indices], final=False))

    def _start_run(self, top_hz: float) -> _ScaledRun:
        array = self._array.subset(self._live_indices)
        return _ScaledRun(array, self._method, self._config, self._band_hz, top_hz)

    def _stop_run(self) -> None:
        if self._run:
            self._collect(self._run.push(np.zeros((0, len(self._live_indices)), np.float32), final=True))
        self._results += [None] * self._owed_count
        self._owed_count = 0
        self._run = None

    def _collect(self, frames: list[Candidates]) -> None:
        self._results += frames[: self._owed_count]
        self._owed_count -= min(len(frames), self._owed_count)


def _resolves_low_band(array: Array) -> bool:
    return array.is_open and array.aperture_m >= _MIN_LOW_BAND_APERTURE_M


def _select_method(array: Array, method: MethodSpec | None, top_hz: float) -> tuple[MethodInfo, float]:
    """Return the method and the scale for sound up to `top_hz`. The networks know only the speech band."""
    if top_hz <= _LOW_BAND_HZ and _resolves_low_band(array):
        return find_method(NEAR_FIELD), 1
    scale = _MIN_SCALE if top_hz <= _LOW_BAND_HZ else _compute_scale(top_hz)
    if array.is_open and array.aperture_m * scale > MAX_COMPACT_APERTURE_M:
        return find_method(NEAR_FIELD), scale
    info = find_method(method or "music")
    return find_method("music") if info.parameter_count else info, scale


def _compute_scale(top_hz: float) -> int:
    return math.ceil(top_hz / _TOP_HZ - 0.03)
