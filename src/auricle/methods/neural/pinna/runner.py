"""Runs Pinna over a stream of any length."""

from typing import NamedTuple, Protocol

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.features.bands import STEPS_PER_FRAME
from auricle.features.steered import SteeredExtractor, SteeredExtractorV1
from auricle.geometry.array import Array
from auricle.methods.maps import build_map_interpolation
from auricle.methods.neural.pinna.compiled.network import CompiledNetwork
from auricle.methods.neural.pinna.copies import CopySuppressor
from auricle.methods.neural.pinna.decoder import extract_peaks
from auricle.methods.neural.pinna.delay_scale import DelayScaleEstimator
from auricle.methods.neural.pinna.graph import GraphNetwork
from auricle.methods.neural.pinna.hum import HumDetector
from auricle.methods.neural.pinna.refinement import PeakRefiner
from auricle.methods.neural.sessions import resolve_band
from auricle.methods.protocol import Candidates, EstimatorConfig, check_plane_waves
from auricle.model_store import Model

_MAX_MAP_VALUES = 4000  # Frames times points per call, which bounds the memory.
_MAX_FRAMES_PER_CALL = 24
_MIN_FRAMES_PER_CALL = 16
_MIN_REFINED_CONFIDENCE = 0.15
_SUPPORT_EXPONENT = 6  # Keeps a persistent reflection of medium confidence from becoming a static source.


class _Calibration(NamedTuple):
    """The decoding parameters of an architecture, fitted on validation scenes."""

    lookahead_frames: int  # The minimum for files; a causal stream has 1.
    mass_knots: FloatArray
    confidence_knots: FloatArray


_CALIBRATION = _Calibration(6, np.array([0, 0.29, 0.55, 0.7, 1]), np.array([0, 0.5, 0.8, 0.9, 0.99]))
_CALIBRATION_V1 = _Calibration(8, np.array([0, 0.28, 0.6, 1]), np.array([0, 0.5, 0.76, 0.97]))


class MapStream(Protocol):
    """A network that turns a stream of features into maps over direction."""

    def set_constants(self, constants: dict[str, FloatArray]) -> None:
        """Use other `constants` of `SteeredExtractor`, on the same mesh, from the next frame on."""

    def process(self, features: FloatArray, output_count: int) -> tuple[FloatArray, FloatArray | None]:
        """Encode whole frames of `features`, and decide the oldest `output_count` pending frames.

        At least one frame must remain pending, as lookahead.

        Returns:
            The expected source counts and any speech probabilities, each (output_count, points).
        """


class PinnaRunner:
    """A `DoaEstimator` for Pinna.

    Args:
        model: The trained model.
        array: The microphones.
        config: The estimator's options.
    """

    is_stateful = True

    def __init__(self, model: Model, array: Array, config: EstimatorConfig) -> None:
        assert isinstance(model.description.input, SteeredExtractor)
        check_plane_waves(array)
        self._extractor = model.description.input
        self._delay_scale = DelayScaleEstimator(array)
        self._hum_detector = HumDetector(array.microphone_count)
        self._copy_suppressor = CopySuppressor()
        self._candidate_count = config.candidate_count
        self._band_hz = resolve_band(model, config)
        self._mesh = self._extractor.select_mesh(array)
        self._interpolation = None
        if config.map_directions is not None:
            points = self._mesh.points @ array.coverage.axes
            self._interpolation = build_map_interpolation(points, config.map_directions, array.coverage)
        self._stft = self._extractor.create_stft(array)
        self._array = array
        is_v1 = isinstance(self._extractor, SteeredExtractorV1)
        self._calibration = _CALIBRATION_V1 if is_v1 else _CALIBRATION
        self._lookahead = 1 if config.causal else self._calibration.lookahead_frames
        frames_per_call = min(_MAX_MAP_VALUES // len(self._mesh.points), _MAX_FRAMES_PER_CALL)
        frames_per_call = 1 if config.causal else max(frames_per_call, 1 if is_v1 else _MIN_FRAMES_PER_CALL)
        self._stride = FRAME_SAMPLES * frames_per_call
        constants = self._extractor.compute_constants(array)
        self._network: MapStream = (
            GraphNetwork(model, constants, config.thread_count)
            if is_v1
            else CompiledNetwork(model, constants, frames_per_call + self._lookahead + 1)
        )
        self._refiner = None if is_v1 else PeakRefiner(self._extractor, self._band_hz, config.input_rate_hz)
        self._buffer: FloatArray = np.zeros((array.microphone_count, 0), np.float32)
        self._pending_activity: BoolArray = np.zeros(0, bool)  # Per frame that is encoded but not output.
        self._pending_spectra = self._stft.push(self._buffer)

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """See `DoaEstimator.push`."""
        buffer = np.concatenate([self._buffer, samples], axis=1)
        results = []
        while buffer.shape[1] >= (size := self._stride + FRAME_SAMPLES * (not len(self._pending_activity))):
            results.append(self._process(buffer[:, :size], final=False))
            buffer = buffer[:, size:]
        if final and (buffer.size or len(self._pending_activity)):
            results.append(self._process(buffer, final=True))
        self._buffer = buffer
        return Candidates.concatenate(results, self._candidate_count)

    def _process(self, samples: FloatArray, *, final: bool) -> Candidates:
        """Encode `samples`, and output the frames that have enough lookahead."""
        frames = samples.reshape(len(samples), samples.shape[1] // FRAME_SAMPLES, FRAME_SAMPLES)
        # The first difference of a silent frame is the step into silence.
        is_active = np.concatenate([self._pending_activity, frames[..., 1:].any(axis=(0, 2))])
        for index in self._hum_detector.find_frames(frames):
            is_active[
                max(len(self._pending_activity) + index - 1, 0) : len(self._pending_activity) + index + 1
            ] = False
        output_count = len(is_active) if final else max(len(is_active) - self._lookahead, 0)
        self._pending_activity = is_active[output_count:]
        spectra = self._stft.push(samples)
        pending_spectra = np.concatenate([self._pending_spectra, spectra], axis=1)
        self._pending_spectra = pending_spectra[:, output_count * STEPS_PER_FRAME :]
        if (array := self._delay_scale.update(spectra)) is not self._array:
            self._array = array
            self._network.set_constants(self._extractor.compute_constants(array))
        if final:  # A silent frame provides the last frame's lookahead.
            spectra = np.pad(spectra, ((0, 0), (0, STEPS_PER_FRAME), (0, 0)))
        features = self._extractor.compute_tf_patches(array, spectra, self._band_hz)
        count_map, speech_map = self._network.process(features, output_count)

        peaks = extract_peaks(self._mesh, count_map, self._candidate_count, speech_map)
        confidence = np.interp(peaks.mass, self._calibration.mass_knots, self._calibration.confidence_knots)
        confidence *= peaks.distinctness * is_active[:output_count, None]
        level_db = np.full(confidence.shape, np.nan)
        if self._refiner and len((selected := np.nonzero(confidence >= _MIN_REFINED_CONFIDENCE))[0]):
            peaks.directions[selected], level_db[selected] = self._refiner.refine(
                array, pending_spectra, selected[0], peaks.directions[selected]
            )
        directions = peaks.directions @ array.coverage.axes
        self._copy_suppressor.apply(array, pending_spectra, directions, confidence, peaks.speech_probability)
        candidates = Candidates.from_directions(directions, confidence, confidence**_SUPPORT_EXPONENT)
        maps = candidates.maps if self._interpolation is None else count_map @ self._interpolation
        return candidates._replace(speech_probability=peaks.speech_probability, level_db=level_db, maps=maps)
