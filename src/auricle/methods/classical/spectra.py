"""Conversion of a normalized fit to a pseudospectrum."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.methods.classical.peaks import TfPatches


def compute_exponential_spectrum(fit: FloatArray, weights: FloatArray, sharpness: FloatArray) -> TfPatches:
    """Compute exp(sharpness * (fit - max fit)), which separates sources that broad beams would merge.

    Args:
        fit: At most 1, shape (patches, frames, directions). It is overwritten.
        weights: Shape (patches, frames).
        sharpness: Shape (patches, 1, 1).
    """
    best = fit.max(axis=2, keepdims=True)
    fit -= best
    fit *= sharpness
    return TfPatches(np.exp(fit, out=fit), weights * np.sqrt(np.maximum(best[..., 0], 0)))


def compute_subspace_spectrum(fit: FloatArray, weights: FloatArray, sharpness: FloatArray) -> TfPatches:
    """Compute 1 / (1 - fit), regularized, scaled to a maximum of 1 and raised to the fourth power.

    The arguments are those of `compute_exponential_spectrum`.
    """
    best = fit.max(axis=2, keepdims=True)
    ceiling = 1 + 2.7 / sharpness
    np.subtract(ceiling, fit, out=fit)
    np.divide(ceiling - best, fit, out=fit)
    fit *= fit
    fit *= fit
    return TfPatches(fit, weights * np.sqrt(best[..., 0]))
