"""A spectrogram for display, in bounded memory."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import SAMPLE_RATE

_WINDOW_SIZE = 320
_MAX_COLUMNS = 2048


class Spectrogram(NamedTuple):
    """Power over time and frequency.

    Attributes:
        power: Shape (columns, bins), with bins from 0 to 8 kHz.
        column_s: Duration of one column.
        duration_s: Duration of the recording.
    """

    power: FloatArray  # (columns, bins from 0 to 8 kHz)
    column_s: float
    duration_s: float


class SpectrogramAccumulator:
    """Max-pools spectra into a fixed number of columns, halving the time resolution whenever they fill up."""

    def __init__(self) -> None:
        self._stft = Stft(_WINDOW_SIZE, _WINDOW_SIZE, 1)
        self._power = np.zeros((_MAX_COLUMNS, _WINDOW_SIZE // 2 + 1), np.float32)
        self._spectrum_count = 0
        self._spectra_per_column = 1

    def add(self, samples: FloatArray) -> None:
        """Consume the next `samples` of one channel, shape (samples,), at 16 kHz."""
        power = np.abs(self._stft.push(samples[None])[0]) ** 2
        first_index = self._spectrum_count
        self._spectrum_count = self._spectrum_count + len(power)
        while self._spectrum_count > self._spectra_per_column * _MAX_COLUMNS:
            halved = np.maximum(self._power[::2], self._power[1::2])
            self._power = np.concatenate([halved, np.zeros_like(halved)])
            self._spectra_per_column = self._spectra_per_column * 2
        for offset in range(min(self._spectra_per_column, len(power))):
            strided = power[offset :: self._spectra_per_column]
            column = (first_index + offset) // self._spectra_per_column
            target = self._power[column : column + len(strided)]
            np.maximum(target, strided, out=target)

    def build(self, duration_s: float) -> Spectrogram:
        """Return the spectrogram of a recording of `duration_s` seconds."""
        column_count = max(-(-self._spectrum_count // self._spectra_per_column), 1)
        return Spectrogram(
            self._power[:column_count].copy(),
            self._spectra_per_column * _WINDOW_SIZE / SAMPLE_RATE,
            duration_s,
        )
