"""Aggregation of a whole recording's candidates into static sources."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.probability import logistic
from auricle.geometry.coverage import Coverage

_BIN_SIZE = 0.03  # Candidates are binned at this resolution, which bounds the memory.
_KERNEL_WIDTH = 0.08  # Of the mean-shift kernel, in about radians.
_MAX_SEEDS = 64
# A source's outliers can accumulate this fraction of its support, within this distance.
_SIDELOBE_FRACTION = 0.25
_SIDELOBE_WIDTH = 0.35


class StaticSources(NamedTuple):
    """Unit vectors (n, 3), strongest first, with the other fields of `Row` in shape (n,)."""

    directions: FloatArray
    confidence: FloatArray
    speech_probability: FloatArray
    level_db: FloatArray
    distance_m: FloatArray


class StaticAggregator:
    """Accumulates candidates over time, and finds the modes of their support."""

    def __init__(self) -> None:
        self._keys = np.zeros(0, np.int64)
        # Columns: support * (x, y, z, 1, speech probability, power, distance, whether that is known),
        # confidence^4 and confidence^5.
        self._sums = np.zeros((0, 10))

    def add(
        self,
        directions: FloatArray,
        confidence: FloatArray,
        support: FloatArray,
        speech_probability: FloatArray,
        level_db: FloatArray,
        distance_m: FloatArray,
    ) -> None:
        """Accumulate the fields of `Candidates`: unit vectors (n, 3), and the others in shape (n,)."""
        support = np.maximum(support, 0).astype(float) + 1e-12
        keys = np.round(directions / _BIN_SIZE).astype(np.int64) @ np.array([1, 128, 128**2], np.int64)
        power = np.nan_to_num(10 ** (level_db / 10))
        rows = (
            np.column_stack(
                [
                    directions,
                    np.ones(len(support)),
                    speech_probability,
                    power,
                    np.nan_to_num(distance_m),
                    np.isfinite(distance_m),
                ]
            )
            * support[:, None]
        )
        rows = np.column_stack([rows, confidence**4, confidence**5])
        self._accumulate(keys, rows)

    def merge(self, other: StaticAggregator) -> None:
        """Add all candidates that `other` has accumulated."""
        self._accumulate(other._keys, other._sums)

    def _accumulate(self, keys: IntArray, rows: FloatArray) -> None:
        self._keys, bin_indices = np.unique(np.concatenate([self._keys, keys]), return_inverse=True)
        rows = np.concatenate([self._sums, rows])
        self._sums = np.column_stack([np.bincount(bin_indices, column, len(self._keys)) for column in rows.T])

    def find_strongest(self, max_sources: int, coverage: Coverage) -> StaticSources:
        """Return up to `max_sources` sources, in the part of the sphere that `coverage` observes."""
        if not len(self._keys):
            return StaticSources(np.zeros((0, 3)), *np.zeros((4, 0)))
        points = normalize(self._sums[:, :3]) @ coverage.observable_axes.T
        residual = self._sums[:, 3].copy()
        centers: list[FloatArray] = []
        totals: list[FloatArray] = []
        while len(centers) < max_sources and residual.any():
            seeds = points[np.argsort(-residual)[: min(np.count_nonzero(residual), _MAX_SEEDS)]]
            for _ in range(4):  # Mean shift.
                weights = (
                    np.exp(-((seeds[:, None] - points) ** 2).sum(axis=2) / (2 * _KERNEL_WIDTH**2)) * residual
                )
                seeds = weights @ points / weights.sum(axis=1, keepdims=True)
            centers.append(seeds[weights.sum(axis=1).argmax()])
            members = (np.linalg.norm(points - centers[-1], axis=1) < 2.5 * _KERNEL_WIDTH) & (residual > 0)
            totals.append(self._sums[members, 3:].sum(axis=0))
            residual[members] = 0
        support, speech_sum, power_sum, distance_sum, ranged_support, fourth_moment, fifth_moment = np.array(
            totals
        ).T
        # Combine the confidence of a source's best frames with its relative support. Unlike a frame count,
        # neither grows with the duration.
        weighted_confidence = fifth_moment / (fourth_moment + 1e-30)
        confidence = logistic(-1.9 + 9.3 * weighted_confidence + 0.6 * np.log(support / support.max() + 0.01))
        distances = np.linalg.norm(np.array(centers)[:, None] - centers, axis=2)
        sidelobe_support = np.tril(
            _SIDELOBE_FRACTION * np.exp(-((distances / _SIDELOBE_WIDTH) ** 2)) * support, -1
        ).sum(axis=1)
        distinctness = support**2 / (support**2 + sidelobe_support**2)
        confidence *= distinctness * min(2 * weighted_confidence.max(), 1)
        level_db = 10 * np.log10(np.where(power_sum > 0, power_sum / support, np.nan))
        distance_m = distance_sum / np.where(ranged_support > support / 2, ranged_support, np.nan)
        return StaticSources(
            coverage.lift(np.array(centers)), confidence, speech_sum / support, level_db, distance_m
        )
