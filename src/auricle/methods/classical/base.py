"""The base class of the classical estimators, which differ only in their pseudospectrum per patch."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import apply_diagonal_loading, normalize
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.geometry.array import Array
from auricle.methods.classical.confidence import compute_confidence
from auricle.methods.classical.onsets import OnsetWeights
from auricle.methods.classical.peaks import NoiseBaseline, Peaks, PeakSearch, TfPatches
from auricle.methods.classical.search_space import SearchSpace, build_search_space
from auricle.methods.maps import build_map_interpolation
from auricle.methods.protocol import Candidates, EstimatorConfig, NullEstimator, check_plane_waves

_noise_baselines: WeakKeyDictionary[SearchSpace, dict[type, NoiseBaseline]] = WeakKeyDictionary()


class Snapshots(NamedTuple):
    """The highest-weighted spectra of each bin and frame, in descending order of weight.

    Attributes:
        raw: Shape (bins, snapshots, frames, microphones).
        weights: Shape (bins, snapshots, frames).
    """

    raw: ComplexArray
    weights: FloatArray


class ClassicalEstimator(ABC):
    """A `DoaEstimator` that sums the pseudospectra of time-frequency patches: adjacent bins of one frame.

    Args:
        array: The microphones.
        config: The estimator's options.
    """

    snapshot_count = 1  # Snapshots per bin and frame.
    bins_per_patch = 5

    def __init__(self, array: Array, config: EstimatorConfig) -> None:
        check_plane_waves(array)
        self.search_space = build_search_space(
            array, config.band_hz, config.max_frequency_hz, self.bins_per_patch
        )
        self._config = config
        self._stft = Stft(self.search_space.window_size, self.search_space.hop, array.microphone_count)
        self._onsets = OnsetWeights()
        self._pending_maps: list[FloatArray] = []
        baselines = _noise_baselines.setdefault(self.search_space, {})
        if type(self) not in baselines:
            baselines[type(self)] = self._estimate_noise_baseline()
        self._search = PeakSearch(
            self.search_space, baselines[type(self)], config.candidate_count, config.causal
        )

    @abstractmethod
    def compute_tf_patches(self, snapshots: Snapshots) -> TfPatches:
        """Return each patch's pseudospectrum over the grid, and its weight."""

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """See `DoaEstimator.push`."""
        if self._config.is_map_only and samples.size:
            maps = self.compute_maps(self._transform(samples), samples.shape[1] // FRAME_SAMPLES)
            return NullEstimator(self._config).push(samples, final=final)._replace(maps=maps)
        peaks = self.find_peaks(samples, final)
        if peaks is None:
            return Candidates.concatenate([], self._config.candidate_count)
        probabilities = compute_confidence(peaks, self.search_space.array.microphone_count)
        candidates = Candidates.from_directions(
            peaks.directions, probabilities, peaks.excess[..., peaks.current_index]
        )
        if self._config.map_directions is None:
            return candidates
        maps, *self._pending_maps = np.split(np.concatenate(self._pending_maps), [len(probabilities)])
        return candidates._replace(maps=maps)

    def find_peaks(self, samples: FloatArray, final: bool) -> Peaks | None:
        """Process `samples` as `push` does, but return the peaks, or None if no frame is complete."""
        if samples.size:
            spectra = self._transform(samples)
            frame_count = samples.shape[1] // FRAME_SAMPLES
            tf_patches, power = self._analyze(spectra, frame_count)
            self._search.add(tf_patches, power)
            if self._config.map_directions is not None:
                self._pending_maps.append(self.compute_maps(spectra, frame_count, tf_patches))
        return self._search.pop_peaks(final)

    def compute_maps(
        self, spectra: ComplexArray, frame_count: int, tf_patches: TfPatches | None = None
    ) -> FloatArray:
        """Return each frame's weighted sum of pseudospectra, shape (`frame_count`, map directions).

        Args:
            spectra: Shape (bins, microphones, steps).
            frame_count: Frames in `spectra`.
            tf_patches: Those of `spectra`, if they have been computed.
        """
        pseudospectrum, weights = tf_patches or self._analyze(spectra, frame_count)[0]
        return np.einsum("pfd,pf->fd", pseudospectrum, weights) @ self._interpolation

    @cached_property
    def _interpolation(self) -> FloatArray:
        assert self._config.map_directions is not None
        grid = self.search_space.grid
        return build_map_interpolation(grid.directions, self._config.map_directions, grid.coverage)

    def _transform(self, samples: FloatArray) -> ComplexArray:
        return np.ascontiguousarray(self._stft.push(samples)[:, :, self.search_space.bins].transpose(2, 0, 1))

    def _analyze(self, spectra: ComplexArray, frame_count: int) -> tuple[TfPatches, FloatArray]:
        """Return the patches of `spectra` (bins, microphones, steps), and each frame's power."""
        whitened = (self.search_space.whitening @ spectra).view(np.float32)
        squares = np.einsum("fmt,fmt->ft", whitened, whitened)
        power = np.ascontiguousarray((squares[:, ::2] + squares[:, 1::2]).T).reshape(
            frame_count, -1, len(spectra)
        )
        tf_patches = self.compute_tf_patches(self._select_snapshots(spectra, self._onsets.push(power)))
        return tf_patches, power[:, 3:].sum(
            axis=(1, 2)
        )  # The first three spectra overlap the previous frame.

    def whiten(self, snapshots: Snapshots) -> ComplexArray:
        """Return the snapshots whitened and normalized, shape (bins, snapshots, frames, microphones)."""
        return transform_and_normalize(self.search_space.whitening, snapshots.raw)

    def normalize_weights(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return `weights` (bins, frames) normalized per patch, and the patch totals (patches, frames)."""
        grouped = weights.reshape(-1, self.bins_per_patch, weights.shape[1])
        totals = grouped.sum(axis=1)
        return (grouped / (totals[:, None] + np.float32(1e-30))).reshape(weights.shape), totals

    def _select_snapshots(self, spectra: ComplexArray, weights: FloatArray) -> Snapshots:
        """Select from `spectra` (bins, microphones, time) by `weights` (frames, hops, bins)."""
        frame_count, hop_count, _ = weights.shape
        bins = np.arange(len(spectra))[:, None]
        frame_indices = np.arange(frame_count)
        raw = []
        selected_weights = []
        for _ in range(self.snapshot_count):
            best = weights.argmax(axis=1).T
            raw.append(spectra[bins, :, frame_indices * hop_count + best])
            selected_weights.append(weights[frame_indices, best, bins])
            weights[frame_indices, best, bins] = -1
        return Snapshots(np.stack(raw, axis=1), np.stack(selected_weights, axis=1))

    def _estimate_noise_baseline(self) -> NoiseBaseline:
        """Simulate the pseudospectrum of noise, which is biased towards endfire and the rim of a plane."""
        search_space = self.search_space
        rng = np.random.default_rng(0)
        bin_count, microphone_count, _ = search_space.diffuse_covariance.shape
        frame_count = int(
            np.clip(
                250_000 / (microphone_count * len(search_space.grid.points) * self.snapshot_count), 48, 400
            )
        )
        shape = (bin_count, self.snapshot_count, frame_count)
        noise = rng.standard_normal((*shape, 2 * microphone_count), np.float32).view(np.complex64)
        coloring = np.linalg.cholesky(apply_diagonal_loading(search_space.diffuse_covariance, 1e-3))
        means = []
        for raw in (noise, noise @ coloring.transpose(0, 2, 1)[:, None]):
            power = np.linalg.norm(raw @ search_space.whitening.transpose(0, 2, 1)[:, None], axis=3) ** 2
            # Approximates the onset weighting.
            onset_weights = (power / power.mean(axis=(1, 2), keepdims=True)) ** 2
            pseudospectrum, weights = self.compute_tf_patches(Snapshots(raw, onset_weights))
            means.append((weights[:, None] @ pseudospectrum)[:, 0] / weights.sum(axis=1, keepdims=True))
        common_mode = np.ones_like(noise[:, :, :1])
        return NoiseBaseline(
            np.stack(means),
            self.compute_tf_patches(Snapshots(common_mode, common_mode[..., 0].real)).pseudospectrum[:, 0],
        )


def transform_and_normalize(matrices: ComplexArray, vectors: ComplexArray) -> ComplexArray:
    """Multiply `vectors` (bins, ..., m) by per-bin `matrices` (bins, n, m), and normalize the result."""
    product = vectors.reshape(len(vectors), -1, vectors.shape[-1]) @ matrices.transpose(0, 2, 1)
    return normalize(product.reshape(*vectors.shape[:-1], -1))
