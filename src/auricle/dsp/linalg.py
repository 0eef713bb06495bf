"""Linear algebra on batches of small vectors and matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from auricle.arraytypes import ComplexArray, FloatArray


def normalize[Scalar: np.inexact[Any]](vectors: NDArray[Scalar], axis: int = -1) -> NDArray[Scalar]:
    """Scale real or complex `vectors` to unit length along `axis`. Zero vectors stay zero."""
    swapped = vectors.swapaxes(axis, -1)
    return vectors * (1 / np.sqrt(np.vecdot(swapped, swapped).real[..., None] + 1e-36)).swapaxes(axis, -1)


def apply_diagonal_loading(covariance: ComplexArray, loading: float) -> ComplexArray:
    """Multiply the diagonal of `covariance`, shape (..., n, n), by 1 + `loading`."""
    identity = np.eye(covariance.shape[-1], dtype=np.float32)
    return covariance * (1 + loading * identity) + 1e-9 * np.abs(covariance).max() * identity


def compute_principal_eigenpair(
    vectors: ComplexArray, estimate: ComplexArray
) -> tuple[ComplexArray, FloatArray]:
    """Estimate the principal eigenpair of sum(v v^H) by two steps of power iteration.

    Args:
        vectors: Shape (bins, snapshots, frames, n). The sum runs over snapshots.
        estimate: Initial eigenvector, shape (bins, frames, n).

    Returns:
        Unit eigenvectors (bins, frames, n) and eigenvalues (bins, frames).
    """
    conjugates = vectors.conj()
    for _ in range(2):
        projections = np.einsum("fktn,ftn->fkt", conjugates, normalize(estimate))
        estimate = np.einsum("fktn,fkt->ftn", vectors, projections)
    return normalize(estimate), np.linalg.norm(estimate, axis=-1)
