"""Runs a non-streaming network over overlapping windows of a stream."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.features.base import SpectralExtractor
from auricle.geometry.array import Array
from auricle.methods.neural.alignment import SourceAligner
from auricle.methods.neural.sessions import open_session, resolve_band
from auricle.methods.protocol import Candidates, EstimatorConfig
from auricle.model_store import Model, ModelDescription

_MARGIN_FRACTION = 0.125  # Of a window, at each end: context only, and output by the adjacent window.
_CAUSAL_FRAMES = 12
_DUPLICATE_WIDTH = np.radians(7)
_DUPLICATE_DISCOUNT = 0.8


class _WindowPlan(NamedTuple):
    """Window geometry, in frames."""

    window: int
    lookahead: int  # Context after the last frame that a window outputs.
    stride: int  # Frames that each window outputs.
    min_remainder: int  # A shorter remainder is appended to the previous window.


def _plan_windows(description: ModelDescription, causal: bool) -> _WindowPlan:
    window = description.context_frames
    if not description.per_frame:
        return _WindowPlan(
            window, lookahead=1 if causal else window // 2, stride=1 if causal else 2, min_remainder=0
        )
    if causal:
        return _WindowPlan(_CAUSAL_FRAMES, lookahead=1, stride=1, min_remainder=0)
    margin = int(_MARGIN_FRACTION * window)
    return _WindowPlan(window, lookahead=margin, stride=window - 2 * margin, min_remainder=2 * margin)


class SlidingWindowRunner:
    """A `DoaEstimator` for a network that outputs one vector per track.

    Args:
        model: The trained model.
        array: The selected microphones.
        config: The estimator's options.
    """

    is_stateful = False

    def __init__(self, model: Model, array: Array, config: EstimatorConfig) -> None:
        assert isinstance(model.description.input, SpectralExtractor)
        self._extractor = model.description.input
        self._array = array
        self._candidate_count = config.candidate_count
        self._infer: Callable[[FloatArray], FloatArray] = partial(
            _run_session, open_session(model, config.thread_count)
        )
        if rotate_features := self._extractor.rotate_to_source:
            self._infer = SourceAligner(self._infer, rotate_features).infer
        self._band_hz = resolve_band(model, config)
        self._plan = _plan_windows(model.description, config.causal)
        self._fixed_frame_count = None if model.description.per_frame else model.description.context_frames
        self._buffer = np.zeros((array.microphone_count, 0, FRAME_SAMPLES), np.float32)
        self._emitted_count = 0  # Buffered frames that are already output.

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """See `DoaEstimator.push`."""
        new_frames = samples.reshape(len(samples), samples.shape[1] // FRAME_SAMPLES, FRAME_SAMPLES)
        self._buffer = np.concatenate([self._buffer, new_frames], axis=1)
        window, lookahead, stride, min_remainder = self._plan
        buffered_count = self._buffer.shape[1]
        parts = []
        while self._emitted_count < buffered_count:
            # The first window also outputs its leading margin.
            stop = (
                self._emitted_count + stride + (0 if self._emitted_count or not min_remainder else lookahead)
            )
            end = stop + lookahead
            start = max(min(end, buffered_count) - window, 0)
            if end + min_remainder > buffered_count:
                if not final:
                    break
                stop = buffered_count
                end = stop
            candidates = self._compute_candidates(self._buffer[:, start:end])
            parts.append(candidates.select_frames(slice(self._emitted_count - start, stop - start)))
            self._emitted_count = stop
        dropped_count = max(self._emitted_count - window, 0)
        self._buffer = self._buffer[:, dropped_count:]
        self._emitted_count = self._emitted_count - dropped_count
        return Candidates.concatenate(parts, self._candidate_count)

    def _compute_candidates(self, frames: FloatArray) -> Candidates:
        """Return the longest vectors of each frame. A vector's length is its confidence."""
        frame_count = frames.shape[1]
        # A short clip is repeated.
        window = frames.take(range(self._fixed_frame_count or frame_count), axis=1, mode="wrap")
        features = self._extractor.compute_features(
            self._array, window.reshape(len(frames), -1), self._band_hz
        )
        vectors = np.pad(self._infer(features), ((0, 0), (0, self._candidate_count), (0, 0)))
        order = np.argsort(-np.linalg.norm(vectors, axis=2), axis=1)[:, : self._candidate_count]
        vectors = np.take_along_axis(vectors, order[..., None], axis=1)
        lengths = np.linalg.norm(vectors, axis=2)
        directions = self._extractor.decode_directions(self._array, vectors)
        # The networks produce output even for digital silence.
        is_active = np.reshape(frames.any(axis=(0, 2)), (-1, 1))
        probabilities = (
            np.minimum(lengths, 1) * self._extractor.compute_gate(features, directions) * is_active
        )
        confidence = np.where(lengths > 0, probabilities * _compute_duplicate_factors(directions), -1)
        return Candidates.from_directions(
            np.broadcast_to(directions, (frame_count, self._candidate_count, 3)), confidence, confidence**3
        )


def _run_session(session: Any, features: FloatArray) -> FloatArray:
    return session.run(None, {"features": features[None]})[0][0].astype(float)


def _compute_duplicate_factors(directions: FloatArray) -> FloatArray:
    """Return a factor for each of `directions` (frames, candidates, 3), low if it repeats an earlier one."""
    distances = np.linalg.norm(directions[:, :, None] - directions[:, None], axis=3)
    return 1 - _DUPLICATE_DISCOUNT * np.tril(np.exp(-((distances / _DUPLICATE_WIDTH) ** 2)), -1).max(axis=2)
