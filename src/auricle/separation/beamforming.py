"""Beamformers that masks steer. They estimate each class as the first microphone receives it."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.separation import kernels
from auricle.separation.pooling import Pooling

_TARGET_LEAKAGE = 0.01  # Of the target in the interference, which keeps MVDR finite if there is none.


def estimate_covariances(
    spectra: FloatArray, masks: FloatArray, block_count: int, pooling: Pooling, name: str
) -> FloatArray:
    """Return the packed covariances, shape (tiles, blocks, classes, microphones, microphones, lanes).

    Args:
        spectra: Shape (tiles, steps, microphones, 2, lanes).
        masks: Shape (tiles, steps, classes, lanes). The last class is noise.
        block_count: Number of blocks, each of which has its own covariances.
        pooling: Combines the blocks.
        name: Identifies the covariances in `pooling`.
    """
    return pooling.pool_classes(name, kernels.sum_outer_products(spectra, masks, block_count))


def apply_mvdr(spectra: FloatArray, covariances: FloatArray) -> FloatArray:
    """Return the output of Souden's MVDR beamformer, shape (tiles, steps, sources, 2, lanes)."""
    targets = covariances[:, :, :-1]
    ratios = kernels.solve(covariances.sum(axis=2, keepdims=True) - (1 - _TARGET_LEAKAGE) * targets, targets)
    traces = np.einsum("fbkmml->fbkl", ratios[..., 0, :])
    filters = ratios[..., 0, :, :] / np.maximum(traces, 1e-10)[..., None, None, :]
    return kernels.apply_filters(spectra, filters.swapaxes(2, 3))


def apply_wiener(spectra: FloatArray, covariances: FloatArray) -> FloatArray:
    """Return the output of the multichannel Wiener filter, shape (tiles, steps, classes, 2, lanes)."""
    totals = np.broadcast_to(covariances.sum(axis=2, keepdims=True), covariances.shape)
    return kernels.apply_filters(spectra, kernels.solve(totals, covariances)[..., 0, :, :].swapaxes(2, 3))
