"""The test whether a sound's band determines its direction, or spatial aliasing leaves several."""

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.grid import build_grid_points

_WINDOW = np.hanning(160).astype(np.float32)
_GRID_STEPS = {"line": 0.005, "horizon": 0.01, "flat": 0.035, "sphere": 0.065}
_MAX_BINS = 12
_DYNAMIC_RANGE = 0.01
_MIN_ALIAS_FIT = 0.93
_MAIN_LOBE_FIT = 0.5


class AliasTest:
    """Compares the response of `array` at a direction with all others, over a sound's bins."""

    def __init__(self, array: Array) -> None:
        self._array = array
        self._directions = array.coverage.lift(
            build_grid_points(array.coverage, _GRID_STEPS[array.coverage.kind])
        )
        self._bins: tuple[int, ...] = ()
        self._beams = np.zeros((0, 0, 0), np.complex64)

    @staticmethod
    def find_bins(samples: FloatArray, band_hz: tuple[float, float]) -> tuple[int, ...]:
        """Return bins that span the loudest sound within `band_hz`, in whole frames of `samples`."""
        spectra = np.fft.rfft(samples.reshape(-1, len(_WINDOW)) * _WINDOW)
        frequencies_hz = np.fft.rfftfreq(len(_WINDOW), 1 / SAMPLE_RATE)
        power = np.square(np.abs(spectra)).max(axis=0, initial=0)
        power *= (band_hz[0] <= frequencies_hz) & (frequencies_hz <= band_hz[1])
        bins = np.flatnonzero(power > _DYNAMIC_RANGE * power.max())
        return tuple(bins[:: len(bins) // _MAX_BINS + 1].tolist())

    def find_ambiguous(self, directions: FloatArray, bins: tuple[int, ...]) -> BoolArray:
        """Return which `directions` (n, 3) have an alias outside their main lobe, for a sound in `bins`."""
        if not (bins and len(directions)):
            return np.zeros(len(directions), bool)
        frequencies_hz = np.array(bins) * SAMPLE_RATE / len(_WINDOW)
        if bins != self._bins:
            self._bins = bins
            self._beams = normalize(self._array.response(frequencies_hz, self._directions), 1)
        beams = normalize(self._array.response(frequencies_hz, directions), 1)
        fits = np.square(np.abs(beams.conj().mT @ self._beams)).mean(axis=0)
        axes = self._array.coverage.observable_axes
        distances = np.linalg.norm((directions[:, None] - self._directions) @ axes.T, axis=2)
        lobe_radii = np.where(fits < _MAIN_LOBE_FIT, distances, np.inf).min(axis=1, keepdims=True)
        return ((fits > _MIN_ALIAS_FIT) & (distances > 2 * lobe_radii)).any(axis=1)
