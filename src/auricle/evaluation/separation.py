"""Scores of separated audio and of speaker turns."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, linalg
from scipy.optimize import linear_sum_assignment

from auricle.arraytypes import BoolArray, FloatArray
from auricle.datasets.references import Turn

_FILTER_TAPS = 512
_NONCAUSAL_TAPS = 32
_MIN_SHARE = 1e-6  # Limits a ratio to 60 dB either way.
_COLLAR_S = 0.25
_TICKS_PER_SECOND = 100


def compute_improvements_db(
    references: FloatArray, mixture: FloatArray, estimates: Sequence[FloatArray]
) -> FloatArray:
    """Return each talker's gain over `mixture` in BSS-eval's SDR and in SI-SDR, shape (talkers, 2).

    Args:
        references: Shape (talkers, samples).
        mixture: The first microphone, shape (samples,).
        estimates: Each of shape (samples,). They are assigned by SDR; a talker without one gains 0 dB.
    """
    signals = [mixture, *(estimate for estimate in estimates if estimate.any())]
    size = fft.next_fast_len(len(mixture) + _FILTER_TAPS, real=True)
    lags = np.arange(_FILTER_TAPS) - _NONCAUSAL_TAPS
    spectra = fft.rfft(references, size)
    autocorrelations = fft.irfft(np.square(np.abs(spectra)), size)[:, :_FILTER_TAPS]
    shares = np.empty((len(references), len(signals), 2))
    for index, signal in enumerate(each.astype(float) for each in signals):
        correlations = fft.irfft(fft.rfft(signal, size) * spectra.conj(), size)[:, lags]
        filters = [linalg.solve_toeplitz(*pair) for pair in zip(autocorrelations, correlations)]
        scaled = np.square(correlations[:, _NONCAUSAL_TAPS]) / autocorrelations[:, 0]
        shares[:, index] = np.column_stack([np.vecdot(filters, correlations), scaled]) / (signal @ signal)
    shares = shares.clip(_MIN_SHARE, 1 - _MIN_SHARE)
    ratios_db = 10 * np.log10(shares / (1 - shares))
    gains_db = ratios_db[:, 1:] - ratios_db[:, :1]
    talkers, outputs = linear_sum_assignment(gains_db[..., 0], maximize=True)
    improvements_db = np.zeros((len(references), 2))
    improvements_db[talkers] = gains_db[talkers, outputs]
    return improvements_db


def measure_diarisation_s(expected: list[Turn], actual: list[Turn], duration_s: float) -> tuple[float, float]:
    """Return the time in error and the time of speech, outside 0.25 s of each boundary in `expected`.

    Overlapping speakers each count. The speakers of `actual` are mapped one to one, in the best way.
    """
    collars = [Turn(time_s - _COLLAR_S, time_s + _COLLAR_S, "") for turn in expected for time_s in turn[:2]]
    is_scored = ~_rasterize_turns(collars, duration_s).any(axis=0)
    truth, result = (_rasterize_turns(turns, duration_s)[:, is_scored] for turns in (expected, actual))
    overlaps = truth.astype(np.float32) @ result.T
    correct = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
    errors = np.maximum(truth.sum(axis=0), result.sum(axis=0)).sum() - correct
    return float(errors / _TICKS_PER_SECOND), float(truth.sum() / _TICKS_PER_SECOND)


def _rasterize_turns(turns: list[Turn], duration_s: float) -> BoolArray:
    speakers = {speaker: index for index, speaker in enumerate({turn.speaker for turn in turns})}
    activity = np.zeros((len(speakers), round(duration_s * _TICKS_PER_SECOND)), bool)
    for turn in turns:
        start, stop = (round(min(max(time_s, 0), duration_s) * _TICKS_PER_SECOND) for time_s in turn[:2])
        activity[speakers[turn.speaker], start:stop] = True
    return activity
