"""Suppression of the aliases and reflections of sounds other than speech.

A few steady partials fit several directions, through spatial aliasing and standing waves. A steady broadband
sound has no onsets by which the network could tell its direct path from a reflection.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auricle.arraytypes import BoolArray, ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.features.bands import BIN_HZ, STEP_SAMPLES, STEPS_PER_FRAME
from auricle.geometry.array import Array

_MIN_CONFIDENCE = 0.4
_DISCOUNT = 0.4
# A partial is a spectral peak above these fractions of the highest and of the median power.
_DYNAMIC_RANGE = 0.01
_MIN_PROMINENCE = 6
_MIN_TONAL_FRACTION = 0.5  # Of a tonal frame's power, in the bins of its partials.
# A candidate owns a partial that fits it this well, and by this margin better than any stronger candidate.
_MIN_FIT = 0.95
_MIN_MARGIN = 0.1
# A tonal candidate without a partial must be this confident, or continue one that was.
_ANCHOR_CONFIDENCE = 0.93
_ANCHOR_COSINE = np.cos(np.radians(12))
_ANCHOR_FRAMES = 30
_MAX_ANCHORS = 32
_ECHO_BINS = slice(20, 190)
_MAX_OVERLAP = 0.7  # Two steering vectors must differ this much for their signals to be separated.
_STEP_LAGS = range(-2, 3)  # With the lags inside one step, these cover 31 ms on either side.
_MIN_ECHO_SAMPLES = 12  # At shorter lags, imperfect separation correlates any two signals.
_MIN_ECHO_SCORE = 6.5  # Of the correlation peak, in standard deviations for independent signals.


class CopySuppressor:
    """Lowers the confidence of candidates that only repeat a stronger sound."""

    def __init__(self) -> None:
        self._frame_count = 0
        # The latest accepted candidates.
        self._anchor_frames: FloatArray = np.zeros(0)
        self._anchor_directions: FloatArray = np.zeros((0, 3))

    def apply(
        self,
        array: Array,
        spectra: ComplexArray,
        directions: FloatArray,
        confidence: FloatArray,
        speech_probability: FloatArray,
    ) -> None:
        """Process the next frames.

        Args:
            array: The microphones.
            spectra: Shape (microphones, steps, bins), from the first of those frames on.
            directions: Unit vectors in the world frame, shape (frames, candidates, 3).
            confidence: Shape (frames, candidates). It is updated in place.
            speech_probability: The same shape.
        """
        is_tested = (confidence >= _MIN_CONFIDENCE) & (speech_probability < 0.5)
        for frame in np.flatnonzero(is_tested.any(axis=1)).tolist():
            steps = spectra[:, frame * STEPS_PER_FRAME : (frame + 1) * STEPS_PER_FRAME].T
            indices = np.flatnonzero(is_tested[frame])
            stream_frame = self._frame_count + frame
            is_recent = stream_frame - self._anchor_frames < _ANCHOR_FRAMES
            anchor_counts = (
                directions[frame, indices] @ self._anchor_directions[is_recent].T > _ANCHOR_COSINE
            ).sum(axis=1)
            # A copy joins a sound that is already established.
            order = np.argsort(-anchor_counts - confidence[frame, indices])
            indices = indices[order]
            candidates = directions[frame, indices]
            is_anchored = (confidence[frame, indices] >= _ANCHOR_CONFIDENCE) | (anchor_counts[order] > 0)
            if len(indices) > 1 or not is_anchored[0]:
                is_copy = _find_copies(array, steps / (np.abs(steps).max() + 1e-30), candidates, is_anchored)
                confidence[frame, indices[is_copy]] *= _DISCOUNT
                is_anchored &= ~is_copy
            self._anchor_frames = np.append(self._anchor_frames, [stream_frame] * is_anchored.sum())[
                -_MAX_ANCHORS:
            ]
            self._anchor_directions = np.concatenate([self._anchor_directions, candidates[is_anchored]])[
                -_MAX_ANCHORS:
            ]
        self._frame_count += len(confidence)


def _find_copies(
    array: Array, steps: ComplexArray, directions: FloatArray, is_anchored: BoolArray
) -> BoolArray:
    """Return which `directions`, oldest first, are copies in `steps` (bins, steps, microphones)."""
    power = np.square(np.abs(steps)).sum(axis=(1, 2)) + 1e-30
    inner = power[1:-1]
    threshold = max(_DYNAMIC_RANGE * power.max(), _MIN_PROMINENCE * np.sort(power)[len(power) // 2])
    bins = 1 + np.flatnonzero((inner > threshold) & (inner > np.maximum(power[:-2], power[2:])))
    below, center, above = power[bins + np.array([[-1], [0], [1]])]
    if (below + center + above).sum() < _MIN_TONAL_FRACTION * power.sum():
        return _find_echoes(array, steps, directions)
    offsets = 0.5 * np.log(below / above) / np.log(below / center * (above / center))
    beams = normalize(array.response(BIN_HZ * (bins + offsets), directions), 1)
    fits = np.square(np.abs(steps[bins] @ beams.conj())).sum(axis=1) / center[:, None]
    stronger_fits = np.maximum.accumulate(np.pad(fits[:, :-1], ((0, 0), (1, 0))), axis=1)
    has_partial = (fits > np.maximum(_MIN_FIT, stronger_fits + _MIN_MARGIN)).any(axis=0)
    is_explained = np.average(stronger_fits, axis=0, weights=center) > _MIN_FIT
    return ~has_partial & (is_explained | ~is_anchored)


def _find_echoes(array: Array, steps: ComplexArray, directions: FloatArray) -> BoolArray:
    """Return which `directions` carry a delayed copy of the signal from the first, or the reverse."""
    is_echo = np.zeros(len(directions), bool)
    if len(directions) < 2:
        return is_echo
    beams = normalize(array.response(BIN_HZ * np.arange(len(steps))[_ECHO_BINS], directions).mT)
    outputs = beams.conj() @ steps[_ECHO_BINS].mT
    offsets = np.arange(-STEP_SAMPLES // 2, STEP_SAMPLES // 2)
    lags = (STEP_SAMPLES * np.array(_STEP_LAGS)[:, None] + offsets).ravel()
    for index in range(1, len(directions)):
        overlap = np.vecdot(beams[:, 0], beams[:, index])[:, None]
        # Each output has a null in the other direction.
        first = normalize(outputs[:, 0] - overlap * outputs[:, index]) * (np.abs(overlap) ** 2 < _MAX_OVERLAP)
        second = normalize(outputs[:, index] - overlap.conj() * outputs[:, 0])
        padded = np.pad(second, ((0, 0), (-_STEP_LAGS[0], _STEP_LAGS[-1])))
        cross = np.vecdot(first[:, None], sliding_window_view(padded, STEPS_PER_FRAME, axis=1)).T
        correlation = np.abs(np.fft.ifft(cross, 2 * STEP_SAMPLES, norm="forward"))[:, offsets]
        scores = (correlation / (np.linalg.norm(cross, axis=1, keepdims=True) + 1e-12)).ravel()
        scores[np.abs(lags) < _MIN_ECHO_SAMPLES] = 0
        if scores.max() > _MIN_ECHO_SCORE:
            is_echo[index if lags[scores.argmax()] > 0 else 0] = True
    return is_echo
