"""Direction and distance on a wide array, from cross-correlations and spherical wavefronts."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from auricle.arraytypes import BoolArray, ComplexArray, FloatArray
from auricle.dsp.probability import logistic
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.steering import compute_phasors
from auricle.methods.classical.position_search import PositionSearch
from auricle.methods.protocol import Candidates, EstimatorConfig

_DEFAULT_BAND_HZ = 100.0, 7600.0
_WINDOW_PER_DELAY = 3.5  # A window spans at least this many times the longest delay.
_MIN_PERIODS = 30  # Of the band's top, in a window.
_CONTEXT_WEIGHTS = np.array([0.25, 0.5, 1, 0.5], np.float32)  # Of the frames before, at and after the output.
_DYNAMIC_RANGE = 1e-4  # Bins this far below the maximum are mostly spectral leakage.
_SMOOTHING_BINS = 9
_DEPENDENT_BINS = 1.9  # Under a Hann window.
_MIN_EXCESS = 1.3  # Of a bin's coherence over that of noise, for it to count as part of a sound's band.
_LEAKAGE_BINS = 6
_MIN_INDEPENDENT_POWER = 0.2  # Relative to the strongest bin within _LEAKAGE_BINS.
# A peak's evidence is its correlation in standard deviations of noise, and relative to the first peak's.
_EVIDENCE_THRESHOLD = 7.0
_MIN_RELATIVE_SCORE = 0.3
_MIN_AUDIBLE_POWER = 1e-3  # Of a frame, relative to the loudest in its context.


class NearFieldEstimator:
    """A `DoaEstimator` that steers the phase transform at points, not directions.

    Args:
        array: Open microphones.
        config: The estimator's options.
    """

    def __init__(self, array: Array, config: EstimatorConfig) -> None:
        if not array.is_open:
            raise InputError(f"near-field needs microphones in free air, unlike {array.name}; use pinna")
        self._config = config
        max_delay = array.aperture_m / array.speed_of_sound * SAMPLE_RATE
        low_hz, high_hz = config.band_hz or _DEFAULT_BAND_HZ
        min_size = max(_WINDOW_PER_DELAY * max_delay, min(_MIN_PERIODS * SAMPLE_RATE / high_hz, 4096), 1024)
        self._window_size = 2 ** math.ceil(math.log2(min_size))
        self._steps_per_frame = max(4096 // self._window_size, 2)
        self._stft = Stft(self._window_size, FRAME_SAMPLES // self._steps_per_frame, array.microphone_count)
        frequencies_hz = np.fft.rfftfreq(self._window_size, 1 / SAMPLE_RATE)
        # Overlapping windows are not independent observations.
        self._overlap_factor = max(0.55 * self._window_size * self._steps_per_frame / FRAME_SAMPLES, 1)
        self._band_mask = (low_hz <= frequencies_hz) & (
            frequencies_hz <= min(high_hz, config.max_frequency_hz)
        )
        if self._band_mask.sum() < 2:
            raise InputError(
                f"band must span at least {2 * frequencies_hz[1]:.0f} Hz, got {config.band_hz}; widen it"
            )
        self._search = PositionSearch(array, config.map_directions)
        shape = len(_CONTEXT_WEIGHTS), len(self._search.pairs[0]), len(frequencies_hz)
        self._cross_spectra = np.zeros(shape, np.complex64)
        self._variances = np.zeros((shape[0], shape[2]), np.float32)  # Of `_cross_spectra` for noise.
        self._weight_sums = np.zeros_like(self._variances)
        self._diffuse = np.sinc(
            2 * np.outer(self._search.spans_m, frequencies_hz) / array.speed_of_sound
        ).astype(np.float32)
        self._powers = np.zeros(self._variances.shape)
        self._previous_power = np.zeros(shape[2], np.float32)
        self._frame_count = 0

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """See `DoaEstimator.push`."""
        sample_count = samples.shape[1]
        samples = np.pad(samples, ((0, 0), (0, FRAME_SAMPLES * final)))
        results = []
        for start in range(0, samples.shape[1], FRAME_SAMPLES):
            self._add_frame(samples[:, start : start + FRAME_SAMPLES], is_padding=start >= sample_count)
            if self._frame_count > 1:
                results.append(self._find_sources())
        return Candidates.concatenate(results, self._config.candidate_count)

    def _add_frame(self, samples: FloatArray, *, is_padding: bool) -> None:
        """Append the cross-spectra of one frame, which favor onsets and so the direct path."""
        self._frame_count += 1
        spectra = self._stft.push(samples)
        magnitudes = np.abs(spectra)
        power = np.square(magnitudes).mean(axis=0) * self._band_mask
        previous = np.vstack([self._previous_power, power[:-1]])
        self._previous_power = power[-1]
        weights = power / (power + 2 * previous + _DYNAMIC_RANGE * power.max(axis=1, keepdims=True) + 1e-30)
        # A window that the recording's start or end truncates spreads a tone over all bins.
        window_ends = FRAME_SAMPLES * (self._frame_count + np.linspace(-1, 0, len(power) + 1)[1:])
        weights[(window_ends < self._window_size) | is_padding] = 0
        phases = spectra * (np.sqrt(weights) / (magnitudes + 1e-30))
        first, second = self._search.pairs
        for history, value in (
            (self._cross_spectra, np.vecdot(phases[second].mT, phases[first].mT)),
            (self._weight_sums, weights.sum(axis=0)),
            (self._variances, np.square(weights).sum(axis=0)),
            # The first sample is the step into silence.
            (self._powers, power.sum(axis=0) * samples[:, 1:].any()),
        ):
            history[:-1] = history[1:]
            history[-1] = value

    def _weight_bins(self) -> tuple[ComplexArray, ComplexArray, FloatArray]:
        """Return the context's cross-spectra, their part that no diffuse field explains, and its coherence.

        Each bin is weighted by how far that coherence, relative to that of noise, exceeds 1. So a narrow band
        is found too.
        """
        cross = np.tensordot(_CONTEXT_WEIGHTS, self._cross_spectra, 1)
        amplitudes = (cross.real * self._diffuse).sum(axis=0) / (np.square(self._diffuse).sum(axis=0) + 1e-9)
        directional = cross - np.clip(amplitudes, 0, _CONTEXT_WEIGHTS @ self._weight_sums) * self._diffuse
        variances = np.square(_CONTEXT_WEIGHTS) @ self._variances * self._overlap_factor + 1e-12
        excess = np.square(np.abs(directional)).mean(axis=0) / variances
        excess = np.convolve(excess, np.full(_SMOOTHING_BINS, 1 / _SMOOTHING_BINS), "same")
        weights = (np.maximum(excess - 0.8, 0.1) / np.maximum(excess, 1)).astype(np.float32)
        return cross * weights, directional * weights, excess

    def _find_sources(self) -> Candidates:
        """Return the candidates of the frame before the latest."""
        cross, directional, excess = self._weight_bins()
        fill = min((self._frame_count - 1) * FRAME_SAMPLES / self._window_size, 1)  # Of the first windows.
        # That of a correlation, if the phases were random.
        noise_deviation = (
            np.sqrt(_DEPENDENT_BINS / 2 / fill) * np.linalg.norm(directional) / len(cross) + 1e-12
        )
        count = self._config.candidate_count
        directions = np.tile([1.0, 0, 0], (count, 1))
        distances_m = np.full(count, np.nan)
        confidence = np.full(count, -1.0)
        scores = np.zeros(count)
        correlations = self._correlate(cross)
        spatial_map = self._search.compute_map(correlations) / (np.abs(cross).mean(axis=0).sum() + 1e-12)
        for index in range(count):
            directions[index], distances_m[index], delays = self._search.find_peak(correlations)
            wave = compute_phasors(
                -2 * np.pi / self._window_size * np.outer(delays, np.arange(cross.shape[1]))
            )
            scores[index] = np.vdot(wave, directional).real / len(wave)
            existence = logistic(1.5 * (scores[index] / noise_deviation - _EVIDENCE_THRESHOLD))
            prominence = logistic(15 * (scores[index] / (abs(scores[0]) + 1e-12) - _MIN_RELATIVE_SCORE))
            confidence[index] = existence * prominence
            if confidence[index] < 0.1:
                break
            cross, directional = (_remove_wave(spectra, wave) for spectra in (cross, directional))
            correlations = self._correlate(cross)
        levels = self._powers.sum(axis=1)
        audibility = levels[-2] / (levels[-2] + _MIN_AUDIBLE_POWER * levels.max() + 1e-30)
        band = np.maximum(excess - _MIN_EXCESS, 0) * self._find_independent_bins()
        uniqueness = self._search.rate_uniqueness(self._correlate(band[None])[0])
        confidence = np.where(confidence < 0, -1, confidence * audibility * uniqueness)[None]
        candidates = Candidates.from_directions(directions[None], confidence, confidence.clip(0) ** 4)
        return candidates._replace(distance_m=distances_m[None], maps=spatial_map[None])

    def _find_independent_bins(self) -> BoolArray:
        """Return a mask of the bins that are not a stronger neighbor's leakage, which repeats its phases."""
        power = _CONTEXT_WEIGHTS @ self._powers
        neighborhoods = sliding_window_view(np.pad(power, _LEAKAGE_BINS), 2 * _LEAKAGE_BINS + 1)
        return power > _MIN_INDEPENDENT_POWER * neighborhoods.max(axis=1)

    def _correlate(self, cross: ComplexArray | FloatArray) -> FloatArray:
        return fft.irfft(cross, self._search.oversampling * self._window_size, norm="forward") / 2


def _remove_wave(cross: ComplexArray, wave: ComplexArray) -> ComplexArray:
    """Remove from each bin of `cross` (pairs, bins) its part along `wave`, and discount the bins it rules."""
    amplitudes = np.vecdot(wave.T, cross.T).real / len(cross)
    shares = np.maximum(amplitudes, 0) / (np.abs(cross).mean(axis=0) + 1e-12)
    return (cross - amplitudes * wave) * (1 - shares)
