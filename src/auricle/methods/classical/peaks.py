"""Iterative peak search in the pseudospectra, summed over neighboring frames."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.methods.classical.search_space import SearchSpace

_CONTEXT_FRAMES = 8  # Frames summed on each side.
_DECAY_FRAMES = 6.0
_MAX_FRAME_WEIGHT = 30.0  # Soft limit, so that one sharp onset does not dominate its context.
_HUM_LEVEL = 0.6  # Approximate maximum response of mains hum in noise, per frame.
_ONSET_WEIGHT = 5.0  # A frame with this much weight is not hum.
_CONTEXT_SUPPRESSION = 0.7  # How strongly clear evidence in nearer frames suppresses farther frames.


class TfPatches(NamedTuple):
    """Time-frequency patches.

    Attributes:
        pseudospectrum: In [0, 1], with 1 at each patch's best direction, shape (patches, frames, directions).
        weights: Shape (patches, frames).
    """

    pseudospectrum: FloatArray
    weights: FloatArray


class NoiseBaseline(NamedTuple):
    """The pseudospectrum in the absence of a source.

    Attributes:
        noise: The mean for each type of noise, shape (types, patches, directions).
        hum: For a signal that is identical on all channels, shape (patches, directions).
    """

    noise: FloatArray
    hum: FloatArray


class Peaks(NamedTuple):
    """Peak directions and their evidence over a span of context frames.

    Attributes:
        directions: Unit vectors, shape (frames, peaks, 3).
        excess: The pseudospectrum at the peak minus the noise baseline, shape (frames, peaks, span).
        taper: Weight of each context frame, shape (frames, peaks, span).
        max_excess: The excess if all patches agreed, shape (frames, peaks, span).
        variance: Of the excess for randomly directed patches, shape (frames, peaks, span).
        level: Frame power relative to the maximum in its span, shape (frames,).
        current_index: Index of the frame itself within the span.
    """

    directions: FloatArray
    excess: FloatArray
    taper: FloatArray
    max_excess: FloatArray
    variance: FloatArray
    level: FloatArray
    current_index: int


class PeakSearch:
    """Finds the highest peak, removes its patches and repeats.

    Args:
        search_space: Provides the grid.
        baseline: The pseudospectrum of noise and hum.
        peak_count: Peaks per frame.
        causal: Whether to limit the lookahead to one frame.
    """

    def __init__(
        self, search_space: SearchSpace, baseline: NoiseBaseline, peak_count: int, causal: bool
    ) -> None:
        self._grid = search_space.grid
        self._peak_count = peak_count
        self._hum_level = _HUM_LEVEL * baseline.hum.mean(axis=0) ** 2
        bias = baseline.noise - baseline.noise.mean(axis=2, keepdims=True)
        self._mean_bias = bias.mean(axis=0)
        self._max_bias = bias.max(axis=0).T.copy()
        self._lookahead = 1 if causal else _CONTEXT_FRAMES
        distance = np.abs(np.arange(-_CONTEXT_FRAMES, self._lookahead + 1))
        self._taper = np.exp(-distance / _DECAY_FRAMES).astype(np.float32)
        self._suppression = (_CONTEXT_SUPPRESSION * (distance[:, None] < distance)).astype(np.float32)
        # With many microphones noise averages out, and reflections inside the main lobe limit the precision.
        # High frequencies have the narrowest lobe, so they get more weight in the refinement.
        self._tilt = float(np.clip(np.log2(search_space.array.microphone_count / 4) / 2, 0, 1.5))
        # Shape (frames, patches, directions + 4): the pseudospectrum, then power, weight, mean and variance.
        self._buffer: FloatArray | None = None

    def pop_peaks(self, final: bool) -> Peaks | None:
        """Return the peaks of the frames whose context is complete, or None. `final` ends the stream."""
        if self._buffer is None:
            return None
        buffer = np.pad(self._buffer, ((0, self._lookahead), (0, 0), (0, 0))) if final else self._buffer
        ready_count = len(buffer) - len(self._taper) + 1
        if ready_count < 1:
            return None
        self._buffer = buffer[ready_count:]
        shape = (ready_count, len(self._taper), *buffer.shape[1:])
        return self._search(
            np.ndarray(shape, buffer.dtype, buffer, strides=(buffer.strides[0], *buffer.strides))
        )

    def add(self, tf_patches: TfPatches, power: FloatArray) -> None:
        """Append the patches of the next frames, and their `power`, shape (frames,)."""
        pseudospectrum = tf_patches.pseudospectrum.transpose(1, 0, 2)
        frame_count, patch_count, direction_count = pseudospectrum.shape
        buffered_count = _CONTEXT_FRAMES if self._buffer is None else len(self._buffer)
        buffer = np.empty((buffered_count + frame_count, patch_count, direction_count + 4), np.float32)
        buffer[:buffered_count] = 0 if self._buffer is None else self._buffer
        appended = buffer[buffered_count:]
        appended[..., :-4] = pseudospectrum
        appended[..., -4] = power[:, None]
        appended[..., -3] = tf_patches.weights.T
        appended[..., -3] /= 1 + tf_patches.weights.sum(axis=0)[:, None] / _MAX_FRAME_WEIGHT
        appended[..., -2] = pseudospectrum @ np.full(direction_count, 1 / direction_count, np.float32)
        appended[..., -1] = np.maximum(
            np.vecdot(pseudospectrum, pseudospectrum) / direction_count - appended[..., -2] ** 2, 0
        )
        self._buffer = buffer

    def _search(self, windows: FloatArray) -> Peaks:
        """Search `windows` of the buffer, shape (frames, span, patches, directions + 4)."""
        frame_count, _, patch_count, _ = windows.shape
        pseudospectrum = windows[..., :-4]
        residual, mean, patch_variance = np.ascontiguousarray(windows[..., -3:].transpose(3, 0, 1, 2))
        bands = np.arange(1, patch_count + 1, dtype=np.float32) ** np.array([[0], [self._tilt]], np.float32)
        neighbors = self._grid.neighbors
        frame_indices = np.arange(frame_count)
        rows = frame_indices[:, None]
        exclusion = np.zeros((frame_count, pseudospectrum.shape[3]), np.float32)
        is_stationary = residual.sum(axis=2).max(axis=1) < _ONSET_WEIGHT
        results = []
        for _ in range(self._peak_count):
            maps = (residual[:, :, None] * bands) @ pseudospectrum
            average = np.vecdot(residual, mean)
            max_excess = residual.sum(axis=2) - average
            variance = np.vecdot(residual * residual, patch_variance)
            # Clear evidence in the nearest frames shortens the context. A fast source is then not smeared,
            # and a weak one is still integrated over a second.
            height = maps[:, :, 0].max(axis=2) - average
            clarity = height * (height / (max_excess + np.float32(1e-20))) ** 4
            taper = (self._taper * np.exp(-clarity @ self._suppression))[:, None]
            unweighted, tilted = (
                (taper @ maps.reshape(*clarity.shape, -1)).reshape(frame_count, 2, -1).swapaxes(0, 1)
            )
            peak = (unweighted - (taper @ residual)[:, 0] @ self._mean_bias - exclusion).argmax(axis=1)
            peak_neighbors = neighbors[peak]
            refined_peak = peak_neighbors[frame_indices, tilted[rows, peak_neighbors].argmax(axis=1)]
            excess = (
                maps[frame_indices, :, 0, peak] - average - np.vecdot(residual, self._max_bias[peak, None])
            )
            excess -= (is_stationary * self._hum_level[peak])[:, None]
            results.append(
                (
                    refined_peak,
                    tilted[rows, neighbors[refined_peak]],
                    excess,
                    taper[:, 0],
                    max_excess,
                    variance,
                )
            )
            exclusion[rows, peak_neighbors] = np.inf
            # Remove the patches that support this peak.
            residual *= 1 - np.sqrt(np.sqrt(pseudospectrum[frame_indices, :, :, peak]))
        refined_peaks, neighbor_values, excess, taper, max_excess, variance = (
            np.array(v).swapaxes(0, 1) for v in zip(*results)
        )
        directions = self._grid.refine(refined_peaks.ravel(), neighbor_values.reshape(refined_peaks.size, -1))
        power = windows[:, :, 0, -4]
        level = power[:, _CONTEXT_FRAMES] / (power.max(axis=1) + np.float32(1e-30))
        return Peaks(
            directions.reshape(frame_count, -1, 3),
            excess,
            taper,
            max_excess,
            variance,
            level,
            _CONTEXT_FRAMES,
        )
