"""Online estimation of the delay scale of a flat array on a solid body."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.features.bands import BIN_HZ, STEPS_PER_FRAME
from auricle.geometry.array import Array
from auricle.geometry.directions import from_angles
from auricle.geometry.steering import OpenSteering

# The scale that a peak on each ring of `_RADII` indicates.
_SCALES = np.array([1, 1, 1, 1, 1.15, 1.3, 1.45, 1.6])
_RADII = np.array([0.3, 0.6, 0.85, 1, *_SCALES[4:]])
_AZIMUTHS = from_angles(np.arange(0, 360, 7.5))[:, :2]
_BINS = slice(15, 100, 2)  # 600 to 4000 Hz.
_MAX_BODY_APERTURE_M = 0.25
# Frames below this fit are ignored; each other frame decays the histogram.
_MIN_FIT = 0.25
_DECAY = 0.995
_FREE_FIELD_PRIOR = 0.05  # Initial weight of scale 1.
_SCALE_QUANTILE = 0.65
# After the warm-up, one frame in each interval is analyzed: more until as many have been informative.
_WARMUP_FRAMES = 30
_SEARCH_INTERVAL = 4
_TRACKING_INTERVAL = 16


class DelayScaleEstimator:
    """Diffraction around a body lengthens the delays to at most 1.6 times those in free field.

    Elevation only shortens delays, so a steered power that often peaks outside the unit circle of slowness
    indicates a body.

    Args:
        array: The array with its nominal coordinates.
    """

    def __init__(self, array: Array) -> None:
        self._array = array
        is_flat = isinstance(array.steering, OpenSteering) and array.coverage.kind == "flat"
        self._may_have_body = is_flat and array.aperture_m <= _MAX_BODY_APERTURE_M
        self._histogram = np.zeros(len(_RADII))
        self._scaled_array = array
        self._frame_count = 0
        self._informative_count = 0

    def update(self, spectra: ComplexArray) -> Array:
        """Consume whole frames of `spectra` (microphones, steps, bins), and return the scaled array."""
        frames = spectra.reshape(len(spectra), -1, STEPS_PER_FRAME, spectra.shape[2])
        interval = (
            1
            if self._frame_count < _WARMUP_FRAMES
            else _SEARCH_INTERVAL
            if self._informative_count < _WARMUP_FRAMES
            else _TRACKING_INTERVAL
        )
        first_index = -self._frame_count % interval
        self._frame_count += frames.shape[1]
        if not self._may_have_body or first_index >= frames.shape[1]:
            return self._scaled_array
        fits = _compute_ring_power(frames[:, first_index::interval], self._array)
        noise_fit = 1 / len(spectra)
        weights = np.maximum((fits.max(axis=1) - noise_fit) / (1 - noise_fit) - _MIN_FIT, 0) ** 2
        self._informative_count += int(np.count_nonzero(weights))
        self._histogram *= _DECAY ** np.count_nonzero(weights)
        self._histogram += np.bincount(fits.argmax(axis=1), weights, len(_RADII))
        cumulative = np.cumsum(self._histogram) + _FREE_FIELD_PRIOR
        scale = _SCALES[np.argmax(cumulative >= _SCALE_QUANTILE * cumulative[-1])]
        self._scaled_array = self._array if scale == 1 else _scale_delays(self._array, float(scale))
        return self._scaled_array


def _compute_ring_power(frames: ComplexArray, array: Array) -> FloatArray:
    """Return the maximum steered power per ring, from each bin's loudest step, shape (frames, rings)."""
    signal = frames[..., _BINS].transpose(3, 1, 2, 0)
    steps = np.vecdot(signal, signal).real.argmax(axis=2)
    loudest = np.take_along_axis(signal, steps[..., None, None], 2)[:, :, 0]
    beams = normalize(loudest / (np.abs(loudest) + 1e-30)) @ _compute_ring_steering(array)
    return np.square(np.abs(beams)).mean(axis=0).reshape(-1, len(_RADII), len(_AZIMUTHS)).max(axis=2)


@lru_cache(4)
def _compute_ring_steering(array: Array) -> ComplexArray:
    """Return conjugated steering vectors, shape (bins, microphones, rings x azimuths)."""
    frequencies_hz = np.arange(_BINS.start, _BINS.stop, _BINS.step) * BIN_HZ
    slowness = (_RADII[:, None, None] * _AZIMUTHS).reshape(-1, 2) @ array.coverage.observable_axes
    return normalize(array.response(frequencies_hz, slowness), 1).conj()


@lru_cache(8)
def _scale_delays(array: Array, scale: float) -> Array:
    return replace(array, speed_of_sound=max(array.speed_of_sound / scale, 100))
