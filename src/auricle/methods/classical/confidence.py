"""The probability that a peak is an active source.

It is the product of two logistic terms: existence and current activity. Their inputs are ratios that do not
depend on the array, so one threshold serves all arrays. `benchmarks/calibrate.py` fits the weights.
"""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.probability import logistic
from auricle.methods.classical.peaks import Peaks

EXISTENCE_WEIGHTS = np.array([5.80, 0.82, 3.60, 1.66, 0.73])
ACTIVITY_WEIGHTS = np.array([2.75, 0.10, 0.27, 0.75, 0.24, 3.35])
# Fraction of a removed source that remains. It concentrates on a side lobe, and must not count as agreement.
_RESIDUAL_FRACTION = 0.05
_SILENCE_LEVEL = 3e-4  # Relative frame power at which silence has probability 0.5.


def compute_confidence(peaks: Peaks, microphone_count: int) -> FloatArray:
    """Return the probability of each of `peaks`, shape (frames, peaks)."""
    existence, activity = compute_confidence_features(peaks, microphone_count)
    audibility = peaks.level / (peaks.level + _SILENCE_LEVEL)
    return (
        logistic(existence @ EXISTENCE_WEIGHTS) * logistic(activity @ ACTIVITY_WEIGHTS) * audibility[:, None]
    )


def compute_confidence_features(peaks: Peaks, microphone_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the inputs of both terms, each (frames, peaks, n). After the bias, larger favors a source."""
    excess = peaks.excess
    current_index = peaks.current_index
    frame_count, peak_count, span = excess.shape
    taper = np.exp(-np.abs(np.arange(span) - current_index) / 3.5)
    max_excess = peaks.max_excess + _RESIDUAL_FRACTION * peaks.max_excess[:, :1]
    agreement = np.vecdot(excess, peaks.taper) / (np.vecdot(max_excess, peaks.taper) + 0.01)
    existence = np.ones((frame_count, peak_count, len(EXISTENCE_WEIGHTS)))
    existence[..., 1] = np.arcsinh(excess @ taper / np.sqrt(peaks.variance @ taper**2 + 0.01))
    existence[..., 2] = np.log(np.maximum(agreement, 0) + 0.01)
    existence[..., 3] = -np.arange(peak_count).clip(max=2)  # Later peaks are more often reflections.
    existence[..., 4] = -np.log(min(microphone_count, 32))  # A finer grid gives noise more chances to peak.

    cosines = peaks.directions @ peaks.directions.transpose(0, 2, 1)
    proximity = np.exp(-np.sqrt(np.maximum(2 - 2 * cosines, 0)) / 0.3) * np.tri(peak_count, k=-1)
    activity = np.ones((frame_count, peak_count, len(ACTIVITY_WEIGHTS)))
    activity[..., 1:5] = np.log(np.maximum(excess[..., current_index - 2 : current_index + 2], 0) + 0.05)
    activity[..., 5] = -proximity.max(axis=2)  # Near an earlier peak, it is often that peak's residual.
    return existence, activity
