"""Onset weighting of time-frequency bins.

The first wavefront of a sound is the direct path. Later energy includes reflections, and stationary energy is
noise or hum.
"""

import numpy as np

from auricle.arraytypes import FloatArray

_HISTORY_HOPS = 12  # An onset must exceed the maximum of this many previous spectra.
_FLOOR_FRAMES = 15  # The noise floor is the minimum over this many frames.
_FLOOR_FACTOR = 0.25
_DYNAMIC_RANGE = 1e-5  # Bins this far below the maximum are mostly spectral leakage.
_SPREAD_BINS = 5  # An onset must extend over neighboring bins.
_STEADY_WEIGHT = 1e-4  # Gives a stationary tone a direction, but no confidence.
_EPSILON = np.float32(1e-30)


class OnsetWeights:
    """Weights each bin by how far its power exceeds the recent maximum."""

    def __init__(self) -> None:
        self._state: tuple[FloatArray, FloatArray] | None = None

    def push(self, power: FloatArray) -> FloatArray:
        """Return level-independent weights in [0, 1] for the next `power`, both (frames, hops, bins)."""
        frame_count, hop_count, bin_count = power.shape
        means = power.mean(axis=1)
        # The start of a recording does not count as an onset.
        past_hops, past_means = self._state or (
            np.tile(power[0, :6].max(axis=0), (_HISTORY_HOPS, 1)),
            np.tile(means[0], (_FLOOR_FRAMES - 1, 1)),
        )
        history = np.concatenate([past_hops, power.reshape(-1, bin_count)])
        means = np.concatenate([past_means, means])
        self._state = history[-_HISTORY_HOPS:], means[frame_count:]

        max_power = power.max(axis=2, keepdims=True) + _EPSILON
        expected = _compute_running_extreme(np.maximum, history[:-1], _HISTORY_HOPS).reshape(power.shape)
        expected += _FLOOR_FACTOR * _compute_running_extreme(np.minimum, means, _FLOOR_FRAMES)[:, None]
        expected += _DYNAMIC_RANGE * max_power

        edge = _SPREAD_BINS // 2
        novelty = np.empty((frame_count * hop_count, bin_count + 2 * edge), np.float32)
        novelty[:, edge:-edge] = (power / (power + expected)).reshape(-1, bin_count)
        novelty[:, :edge] = novelty[:, edge, None]
        novelty[:, -edge:] = novelty[:, -edge - 1, None]
        smoothed_novelty = novelty[:, :bin_count].copy()
        for shift in range(1, _SPREAD_BINS):
            smoothed_novelty += novelty[:, shift : shift + bin_count]
        smoothed_novelty *= smoothed_novelty

        weights: FloatArray = np.maximum(power - expected, 0)
        weights /= _SPREAD_BINS**2 * power + _EPSILON
        weights *= smoothed_novelty.reshape(power.shape)
        weights += power * (_STEADY_WEIGHT / max_power)
        return weights


def _compute_running_extreme(extreme: np.ufunc, values: FloatArray, length: int) -> FloatArray:
    """Apply `extreme`, np.maximum or np.minimum, over a sliding window of `length` rows."""
    span = 1
    while span < length:
        step = min(span, length - span)
        values = extreme(values[step:], values[:-step])
        span += step
    return values
