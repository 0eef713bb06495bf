"""Detection of a source outside the speech band, at a small fraction of the cost of locating it."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.timebase import FRAMES_PER_SECOND

UPPER_BAND_HZ = 8000.0
LOWER_BAND_HZ = 120.0
_DECIMATED_SIZE = 100  # Parts of a frame, within which a low sound barely varies.
_MAX_UPPER_SHARE = 0.06
_MIN_LOW_RATIO = 300
_MAX_HUM_PHASE = 0.02
_BIN_HZ = 250.0
_REFERENCE_HZ = 5000.0  # Fricatives, clicks and broadband noise are as loud from here to the upper band.
_MIN_PROMINENCE = 8.0
_MIN_COHERENCE = 0.5
_DYNAMIC_RANGE = 1e-6  # Weaker bins may hold only leakage.
_TOP_RANGE = 0.01  # The source's band includes the bins within this fraction of its peak.
_TOP_MARGIN = 1.1
_MIN_WINDOWS = 8


class UpperBandDetector:
    """Finds sound that is coherent between microphones, and louder above 8 kHz than just below.

    Args:
        sample_rate: In Hz.
        max_frequency_hz: Higher sound is ignored.
    """

    def __init__(self, sample_rate: float, max_frequency_hz: float) -> None:
        size = 2 ** round(np.log2(sample_rate / _BIN_HZ))
        self._window = np.hanning(size).astype(np.float32)
        frequencies_hz = np.fft.rfftfreq(size, 1 / sample_rate)
        self._frequencies_hz = frequencies_hz[frequencies_hz <= max_frequency_hz]
        self._max_frequency_hz = max_frequency_hz
        self._reference = slice(*np.searchsorted(frequencies_hz, [_REFERENCE_HZ, 0.9 * UPPER_BAND_HZ]))
        self._is_upper = self._frequencies_hz >= UPPER_BAND_HZ

    def find_top_hz(self, frame: FloatArray, live_indices: IntArray) -> float:
        """Return the highest frequency of such a source in `frame` (samples, microphones), or else 0."""
        window_count = len(frame) // len(self._window)
        if window_count < _MIN_WINDOWS:
            return 0
        first = self._transform(frame[:, live_indices[0]], window_count)
        power = np.vecdot(first, first).real
        threshold = max(_MIN_PROMINENCE * power[self._reference].mean(), _DYNAMIC_RANGE * power.max())
        is_loud = self._is_upper & (power > threshold)
        if not is_loud.any():
            return 0
        # An Ambisonic harmonic may be silent, so the best of several partners counts.
        partners = np.array([self._transform(frame[:, index], window_count) for index in live_indices[1:4]])
        cross = np.square(np.abs(np.vecdot(partners, first)))
        coherence = (cross / (np.vecdot(partners, partners).real * power + 1e-30)).max(axis=0)
        is_source = is_loud & (coherence > _MIN_COHERENCE)
        if is_source.sum() < 2:
            return 0
        top_hz = self._frequencies_hz[is_source & (power > _TOP_RANGE * power[is_source].max())][-1]
        return min(_TOP_MARGIN * float(top_hz), self._max_frequency_hz)

    def _transform(self, samples: FloatArray, window_count: int) -> ComplexArray:
        windows = samples[: window_count * len(self._window)].reshape(window_count, -1) * self._window
        return np.fft.rfft(windows, norm="ortho")[:, : len(self._frequencies_hz)].T.astype(complex)


def find_low_source_hz(frame: FloatArray, live_indices: IntArray) -> float:
    """Return LOWER_BAND_HZ if lower sound, other than hum, dominates `frame` (samples, microphones), or 0."""
    samples = frame[:, live_indices[0]]
    parts = samples[: len(samples) // _DECIMATED_SIZE * _DECIMATED_SIZE].reshape(_DECIMATED_SIZE, -1)
    if parts.shape[1] < 2 or parts.var(axis=1).mean() >= _MAX_UPPER_SHARE * samples.var():
        return 0  # The usual case, which needs no transform.
    channels = frame[:, live_indices].T
    spectra = np.fft.rfft((channels - channels.mean(axis=1, keepdims=True)) * np.hanning(len(frame)))[:, 2:50]
    power = np.square(np.abs(spectra[0]))
    low_bins = round(LOWER_BAND_HZ / FRAMES_PER_SECOND) - 1
    is_hum = np.abs(np.angle(np.vecdot(spectra[0], spectra))).max() < _MAX_HUM_PHASE
    return (
        LOWER_BAND_HZ
        if power[:low_bins].sum() > _MIN_LOW_RATIO * power[low_bins + 2 :].sum() and not is_hum
        else 0
    )
