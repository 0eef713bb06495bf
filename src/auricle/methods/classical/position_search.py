"""A coarse-to-fine search for the point whose delays match the pairs' cross-correlations.

A point is a direction from the array's center and a nearness, radius / (radius + distance).
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.features.mesh import build_mesh
from auricle.geometry.array import Array
from auricle.geometry.directions import compute_tangents
from auricle.geometry.steering import compute_spherical_paths_m
from auricle.methods.maps import build_map_interpolation

_MIN_LAGS_PER_APERTURE = 128
_MAX_PAIRS = 36
_COARSE_STEPS_DEG = {"line": 2.0, "flat": 7.5, "sphere": 9.0}
_NEARNESS_STEP = 0.1
_MAX_NEARNESS = 0.8
_CELL_HALF_WIDTH = 0.6
_MIDDLE_WEIGHT = 0.3
_NEARNESS_PENALTY = 0.15  # With few microphones, a near and a far point can have the same delays.
_BEAM_WIDTH = 48  # Cells that each level keeps.
_FINAL_LAGS = 0.4  # The search ends when a cell changes a delay by less than this.
_MIN_SAGITTA_M = 0.03  # A flatter wavefront across the array gives no distance.


class Peak(NamedTuple):
    """The best point.

    Attributes:
        direction: A unit vector in the world frame.
        distance_m: From the array's center, or NaN if the wavefront is too flat to tell.
        delays: Of each pair's first microphone after its second, in samples, shape (pairs,).
    """

    direction: FloatArray
    distance_m: float
    delays: FloatArray


class PositionSearch:
    """Scores a cell by the maximum of each correlation over its delays, and subdivides the best cells.

    Args:
        array: Open microphones.
        map_directions: Those of `compute_map`, shape (directions, 3), if any.

    Attributes:
        pairs: The indices of the first and of the second microphones.
        spans_m: The pairs' lengths.
        oversampling: Lags per sample.
    """

    def __init__(self, array: Array, map_directions: FloatArray | None) -> None:
        self._coverage = array.coverage
        self._positions = (array.positions - array.positions.mean(axis=0)).astype(np.float32)
        self._radius_m = float(np.linalg.norm(self._positions, axis=1).max())
        self._samples_per_m = SAMPLE_RATE / array.speed_of_sound
        self.pairs = _select_pairs(array.microphone_count)
        lag_ratio = _MIN_LAGS_PER_APERTURE / (array.aperture_m * self._samples_per_m)
        self.oversampling = 2 ** min(max(math.ceil(math.log2(lag_ratio)), 1), 4)
        self._max_lag = math.ceil(array.aperture_m * self._samples_per_m * self.oversampling) + 1
        self.spans_m = np.linalg.norm(self._positions[self.pairs[0]] - self._positions[self.pairs[1]], axis=1)
        mesh = build_mesh(array.coverage.kind, _COARSE_STEPS_DEG[array.coverage.kind])
        self._step = mesh.step
        directions = mesh.points @ array.coverage.axes
        # With fewer microphones, any curvature can be traded for a direction.
        self._has_distance = array.microphone_count > min(len(array.coverage.observable_axes), 2) + 1
        nearness = (
            np.arange(0.5, _MAX_NEARNESS / _NEARNESS_STEP) * _NEARNESS_STEP if self._has_distance else [0.0]
        )
        self._cells = np.column_stack(
            [np.repeat(directions, len(nearness), 0), np.tile(nearness, len(directions))]
        )
        self._cell_lags = self._compute_lags(self._cells)
        signs = [(-1, 1), (0,) if mesh.kind == "line" else (-1, 1), (-1, 1) if self._has_distance else (0,)]
        self._offsets = np.array(list(itertools.product(*signs))) / 4
        self._interpolation = (
            np.zeros((len(directions), 0), np.float32)
            if map_directions is None
            else build_map_interpolation(directions, map_directions, array.coverage)
        )

    def find_peak(self, correlations: FloatArray) -> Peak:
        """Search the circular `correlations` (pairs, lags), which have `oversampling` lags per sample."""
        maxima = self._build_maxima(correlations)
        cells = self._cells
        scale = 1.0
        scores = self._score_cells(maxima, self._cell_lags, scale)
        while scale * self._step * self._radius_m * self._samples_per_m * self.oversampling > _FINAL_LAGS:
            cells = self._subdivide(cells[np.argsort(-scores)[:_BEAM_WIDTH]], scale)
            scale /= 2
            scores = self._score_cells(maxima, self._compute_lags(cells), scale)
            scores *= 1 - _NEARNESS_PENALTY * cells[:, 3]
        weights = np.exp(100 * (scores / (abs(scores.max()) + 1e-20) - 1).clip(-0.2, 0))
        best = cells[scores.argmax()]
        is_near = np.abs(cells - best).max(axis=1) < 4 * scale * self._step
        best = np.average(cells[is_near], axis=0, weights=weights[is_near])
        distance_m = self._radius_m * (1 / max(best[3], 1e-6) - 1)
        is_curved = self._radius_m**2 / (2 * distance_m) > _MIN_SAGITTA_M
        return Peak(
            self._coverage.fold(normalize(best[:3])),
            distance_m if is_curved else math.nan,
            self._compute_delays(best[None])[0],
        )

    def compute_map(self, correlations: FloatArray) -> FloatArray:
        """Return the best coarse cell's score for each of the map's directions."""
        if not self._interpolation.size:
            return np.zeros(0, np.float32)
        scores = self._score_cells(self._build_maxima(correlations), self._cell_lags, 1)
        return np.maximum(scores.reshape(len(self._interpolation), -1).max(axis=1), 0) @ self._interpolation

    def rate_uniqueness(self, ideal: FloatArray) -> float:
        """Return a factor near 0 if `ideal`, a wave's correlation at zero delay, repeats within the array."""
        # Two directions' delays differ by up to twice the longest delay.
        window = ideal[: 2 * self._max_lag] / (ideal[0] + 1e-20)
        sidelobes = window[np.argmax(window < 0) :] if window.min() < 0 else np.zeros(1)
        return float(np.clip((0.9 - sidelobes.max()) / 0.15, 0.2, 1))

    def _build_maxima(self, correlations: FloatArray) -> FloatArray:
        """Return running maxima (levels, pairs, lags), over up to 2^level - 1 lags on each side."""
        levels = [correlations[:, np.arange(-self._max_lag, self._max_lag + 1)]]
        for level in range(self._select_levels(1).max()):
            wider = levels[-1].copy()
            shift = 2**level
            np.maximum(wider[:, shift:], levels[-1][:, :-shift], out=wider[:, shift:])
            np.maximum(wider[:, :-shift], levels[-1][:, shift:], out=wider[:, :-shift])
            levels.append(wider)
        return np.stack(levels)

    def _select_levels(self, scale: float) -> IntArray:
        half_widths = (
            _CELL_HALF_WIDTH * scale * self._step * self.spans_m * self._samples_per_m * self.oversampling
        )
        return np.rint(np.log2(half_widths + 1)).astype(int)

    def _score_cells(self, maxima: FloatArray, lags: IntArray, scale: float) -> FloatArray:
        """Return the mean maximum over each cell. That over its middle breaks the ties between neighbors."""
        pair_count = maxima.shape[1]
        scores = np.zeros(len(lags), np.float32)
        for cell_scale, weight in ((scale, 1 - _MIDDLE_WEIGHT), (scale / 3, _MIDDLE_WEIGHT)):
            rows = self._select_levels(cell_scale) * pair_count + np.arange(pair_count)
            scores += maxima.take(lags + rows * maxima.shape[2]) @ np.full(
                pair_count, weight / pair_count, np.float32
            )
        return scores

    def _subdivide(self, cells: FloatArray, scale: float) -> FloatArray:
        directions = cells[:, :3]
        if self._coverage.kind == "line":
            tangents = np.cross(self._coverage.axes[2], directions)[:, None].repeat(2, axis=1)
        else:
            tangents = compute_tangents(directions)
        # The children overlap their neighbors', because the cells are not aligned squares.
        children = normalize(directions[:, None] + 1.1 * scale * self._step * self._offsets[:, :2] @ tangents)
        nearness = (cells[:, 3:] + scale * _NEARNESS_STEP * self._offsets[:, 2]).clip(0, _MAX_NEARNESS)
        return np.concatenate([children, nearness[..., None]], axis=2).reshape(-1, 4)

    def _compute_lags(self, cells: FloatArray) -> IntArray:
        return np.rint(self.oversampling * self._compute_delays(cells)).astype(np.intp) + self._max_lag

    def _compute_delays(self, cells: FloatArray) -> FloatArray:
        """Return the pairs' delays in samples, shape (cells, pairs)."""
        curvatures = cells[:, 3] / (self._radius_m * (1 - cells[:, 3]))
        paths = self._samples_per_m * compute_spherical_paths_m(self._positions, cells[:, :3], curvatures)
        return paths[:, self.pairs[0]] - paths[:, self.pairs[1]]


def _select_pairs(microphone_count: int) -> tuple[IntArray, IntArray]:
    """Return all pairs of a small array, or a fixed subset that includes every microphone of a large one."""
    if math.comb(microphone_count, 2) <= _MAX_PAIRS:
        first, second = np.triu_indices(microphone_count, 1)
        return first, second
    order = np.random.default_rng(0).permutation(microphone_count)
    strides = range(1, max(_MAX_PAIRS // microphone_count, 1) + 1)
    return np.tile(order, len(strides)), np.concatenate([np.roll(order, stride) for stride in strides])
