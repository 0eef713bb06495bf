"""Detection of AmbiX channels that are given as FuMa, and the reverse."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.stft import Stft
from auricle.geometry.array import Array
from auricle.geometry.steering import AmbisonicSteering

_WINDOW_SIZE = 400
_BINS = slice(8, 56)  # 320 to 2200 Hz, where the encoders of microphones are accurate.
_BAND_COUNT = 8
_MIN_COHERENCE = 0.5  # Of the first order with W. Sensor noise has none, and another power ratio.
_MIN_OBSERVATIONS = 12
_MAX_OBSERVATIONS = 400
_FUMA_RATIOS = 1.65, 2.45
_MAX_AMBIX_RATIO = 1.25


class ConventionEstimator:
    """In any sound field, the first order has the power of W in AmbiX, and twice that in FuMa.

    Args:
        array: The array as the user described it. Nothing is tested unless it is Ambisonic.
    """

    def __init__(self, array: Array) -> None:
        self._steering = array.steering
        self._ratios: list[float] = []

    def add(self, samples: FloatArray) -> None:
        """Accumulate a segment at 16 kHz, shape (at least 4 channels, samples)."""
        if (
            not isinstance(self._steering, AmbisonicSteering)
            or len(self._ratios) > _MAX_OBSERVATIONS
            or len(samples) < 4
        ):
            return
        spectra = Stft(_WINDOW_SIZE, _WINDOW_SIZE, 4).push(samples[:4])[..., _BINS]
        bands = spectra.mT.reshape(4, _BAND_COUNT, -1).astype(complex)
        power = np.vecdot(bands, bands).real
        first_order_power = power[1:].sum(axis=0)
        coherent_power = np.square(np.vecdot(bands[0], bands[1:]).real).sum(axis=0)
        is_coherent = coherent_power > _MIN_COHERENCE * power[0] * first_order_power
        self._ratios += (first_order_power[is_coherent] / power[0, is_coherent]).tolist()

    def find_mismatch(self) -> str | None:
        """Return why the channels seem to be in the other convention, or None."""
        if not isinstance(self._steering, AmbisonicSteering) or len(self._ratios) < _MIN_OBSERVATIONS:
            return None
        low, high = np.percentile(self._ratios, [25, 75])
        if self._steering.fuma and high < _MAX_AMBIX_RATIO:
            return "the channels have the levels of AmbiX and not of FuMa (try the array ambix)"
        if not self._steering.fuma and _FUMA_RATIOS[0] < low <= high < _FUMA_RATIOS[1]:
            return "the channels have the levels of FuMa and not of AmbiX (try the array fuma)"
        return None
