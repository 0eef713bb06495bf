"""Diffuse-field covariance, whitening, and encoding to spherical harmonics."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import apply_diagonal_loading
from auricle.geometry.array import Array
from auricle.geometry.directions import build_fibonacci_sphere
from auricle.geometry.harmonics import compute_n3d
from auricle.geometry.steering import generate_responses

_DIRECTIONS = build_fibonacci_sphere(400)
_WHITENING_LOADING = 0.25


def compute_diffuse_covariance(array: Array, frequencies_hz: FloatArray) -> ComplexArray:
    """Return the array's covariance in an isotropic field, shape (frequencies, microphones, microphones)."""
    return array.steering.compute_diffuse_covariance(
        frequencies_hz, _DIRECTIONS @ array.rotation, array.speed_of_sound
    )


def compute_harmonic_encoder(
    array: Array, frequencies_hz: FloatArray, order: int, loading: float
) -> ComplexArray:
    """Compute the least-squares encoder from microphones to N3D harmonics.

    On a rigid sphere it equals the harmonic transform followed by the regularized inverse mode strength.

    Args:
        array: The microphones.
        frequencies_hz: Shape (frequencies,).
        order: Maximum harmonic degree.
        loading: Assumed sensor noise, as a fraction of the diffuse power at a microphone.

    Returns:
        Matrices, shape (frequencies, harmonics, microphones).
    """
    covariance = apply_diagonal_loading(compute_diffuse_covariance(array, frequencies_hz), loading)
    harmonics = compute_n3d(order, _DIRECTIONS).astype(np.complex64)
    responses = generate_responses(
        array.steering, frequencies_hz, _DIRECTIONS @ array.rotation, array.speed_of_sound
    )
    cross = np.concatenate([response @ harmonics.conj().T / len(_DIRECTIONS) for response in responses])
    return np.linalg.solve(covariance, cross).conj().transpose(0, 2, 1)


def compute_whitening_matrix(covariance: ComplexArray) -> ComplexArray:
    """Return matrices (..., n, n) that approximately decorrelate a field with `covariance` (..., n, n)."""
    return np.linalg.inv(np.linalg.cholesky(apply_diagonal_loading(covariance, _WHITENING_LOADING)))
