"""From microphone spectra to source spectra. A chunk and a block of a stream take this same path."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT
from auricle.features.beams import BIN_COUNT, assemble_features
from auricle.separation.beamforming import apply_mvdr, apply_wiener, estimate_covariances
from auricle.separation.dereverberation import PAST_STEPS, remove_reverberation
from auricle.separation.kernels import TINY
from auricle.separation.mixture import fit_masks
from auricle.separation.pooling import Pooling
from auricle.separation.tiles import compute_power

_MASK_FLOOR = 0.3  # Of the post-filter above the network's band.
_MIN_NOISE_MASK = 0.01
_NETWORK_TILES = BIN_COUNT // LANE_COUNT

# Maps the result of `assemble_features`, which may start with context, and the activity (steps, classes) to
# the network's outputs, shape (tiles, steps, sources, 3, lanes).
type MaskFunction = Callable[[FloatArray, FloatArray], FloatArray]


class Analysis(NamedTuple):
    """The spatial model's view of some steps, in tiles.

    Attributes:
        spectra: The dereverberated microphones.
        level: The mean amplitude of a bin in the network's band.
        initial_masks: The posteriors under the steering vectors alone, as `masks` are after fitting.
        block_count: Number of blocks, each of which has its own covariances.
    """

    spectra: FloatArray
    level: float
    initial_masks: FloatArray
    masks: FloatArray
    block_count: int

    def compute_beams(self, masks: FloatArray, pooling: Pooling, name: str) -> tuple[FloatArray, FloatArray]:
        """Return the MVDR and Wiener outputs in the network's band, from `masks` and the statistic `name`."""
        spectra = self.spectra[:_NETWORK_TILES]
        covariances = estimate_covariances(spectra, masks[:_NETWORK_TILES], self.block_count, pooling, name)
        return apply_mvdr(spectra, covariances), apply_wiener(spectra, covariances)

    def assemble_features(self, mvdr: FloatArray, wiener: FloatArray) -> FloatArray:
        """Return the network's input for the beams `mvdr` and `wiener`."""
        band = slice(_NETWORK_TILES)
        return assemble_features(
            self.spectra[band], mvdr, wiener, self.initial_masks[band], self.masks[band], self.level
        )


def analyze_spectra(
    spectra: FloatArray,
    priors: FloatArray,
    activity: FloatArray,
    pooling: Pooling,
    iteration_count: int,
    is_lowest: bool = True,
) -> Analysis:
    """Fit masks to `spectra`, which start with PAST_STEPS of context; see `fit_masks`.

    If they are the lowest bins, as `is_lowest` says, the network's band is dereverberated first.
    """
    power = compute_power(spectra[:, PAST_STEPS:])
    step_count = pooling.pool_room("step count", np.array(power.shape[1], np.float32))
    mean_power = pooling.pool_room("power", power[:_NETWORK_TILES].sum(axis=1, keepdims=True)) / step_count
    dry = spectra[:, PAST_STEPS:].copy()
    if is_lowest:  # Higher frequencies have little reverberation.
        pass_count = 1 + (power.shape[1] > PAST_STEPS)
        dry[:_NETWORK_TILES] = remove_reverberation(spectra[:_NETWORK_TILES], mean_power, pooling, pass_count)
    level = float(np.sqrt(mean_power.mean() / dry.shape[2] + TINY))
    return Analysis(dry, level, *fit_masks(dry, priors, activity, pooling, iteration_count), priors.shape[1])


def estimate_sources(
    analysis: Analysis, activity: FloatArray, pooling: Pooling, compute_masks: MaskFunction | None
) -> FloatArray:
    """Return each source as the first microphone receives it, shape (tiles, steps, sources, 2, lanes).

    Args:
        analysis: From `analyze_spectra`.
        activity: The prior weight of each class, shape (steps, classes).
        pooling: Combines the blocks.
        compute_masks: The network, or None if the spectra lie above its band.
    """
    estimates = [_refine_sources(analysis, activity, pooling, compute_masks)] if compute_masks else []
    rest = slice(_NETWORK_TILES if compute_masks else 0, None)
    masks = analysis.masks[rest]
    if len(masks):
        spectra = analysis.spectra[rest]
        covariances = estimate_covariances(spectra, masks, analysis.block_count, pooling, "upper band")
        estimates.append(
            (apply_wiener(spectra, covariances) * np.maximum(masks[..., None, :], _MASK_FLOOR))[:, :, :-1]
        )
    return np.concatenate(estimates)


def _refine_sources(
    analysis: Analysis, activity: FloatArray, pooling: Pooling, compute_masks: MaskFunction
) -> FloatArray:
    """Run the network. Its masks steer better beams, which its gains combine."""
    beams = analysis.compute_beams(analysis.masks, pooling, "spatial masks")
    outputs = compute_masks(pooling.prepend_context("features", analysis.assemble_features(*beams)), activity)
    masks = outputs[:, :, :, 0] * activity[:, :-1, None]
    total = masks.sum(axis=2, keepdims=True)
    masks = np.concatenate([masks / np.maximum(total, 1), np.maximum(1 - total, _MIN_NOISE_MASK)], axis=2)
    mvdr, wiener = analysis.compute_beams(masks, pooling, "network masks")
    return mvdr * outputs[:, :, :, 1:2] + wiener[:, :, :-1] * outputs[:, :, :, 2:]
