"""Spherical harmonics, and the modal response of a rigid sphere."""

import math

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray


def list_degrees(order: int) -> IntArray:
    """Return the degree n of each harmonic up to `order`, in ACN order."""
    return np.repeat(np.arange(order + 1), 2 * np.arange(order + 1) + 1)


def compute_sn3d(order: int, directions: FloatArray) -> FloatArray:
    """Evaluate the real harmonics of AmbiX: ACN order, SN3D gains, no Condon-Shortley phase.

    Args:
        order: Maximum degree.
        directions: Unit vectors, shape (directions, 3).

    Returns:
        Shape ((order + 1)^2, directions).
    """
    x, y, z = directions.T
    harmonics = np.empty(((order + 1) ** 2, len(directions)))
    for m in range(order + 1):
        azimuthal = (x + 1j * y) ** m
        previous = np.zeros_like(z)
        current = np.full_like(z, math.prod(range(1, 2 * m, 2)), dtype=float)
        for n in range(m, order + 1):
            scale = math.sqrt((2 if m else 1) * math.factorial(n - m) / math.factorial(n + m))
            harmonics[n * n + n - m] = scale * current * azimuthal.imag
            harmonics[n * n + n + m] = scale * current * azimuthal.real
            previous, current = current, ((2 * n + 1) * z * current - (n + m) * previous) / (n - m + 1)
    return harmonics


def compute_n3d(order: int, directions: FloatArray) -> FloatArray:
    """Evaluate the harmonics of `compute_sn3d`, scaled to unit mean square over the sphere."""
    scaled: FloatArray = compute_sn3d(order, directions) * np.sqrt(2 * list_degrees(order) + 1)[:, None]
    return scaled


def compute_spherical_hankel(order: int, x: FloatArray) -> ComplexArray:
    """Return spherical Hankel functions of the second kind, shape (len(x), order + 1)."""
    values = [np.exp(-1j * x) / x, 1j * np.exp(-1j * x) / x]  # Degrees -1 and 0.
    for n in range(order):
        values.append((2 * n + 1) / x * values[-1] - values[-2])
    return np.stack(values[1:], axis=-1)


def compute_truncation_order(ka: float) -> int:
    """Return the degree above which the modes contribute under 0.01% at wavenumber times radius `ka`."""
    return math.ceil(ka + 3 * ka ** (1 / 3) + 3)


def compute_rigid_modes(order: int, ka: FloatArray) -> ComplexArray:
    """Return the mode strengths j^n b_n(ka) of a rigid sphere, shape (len(ka), order + 1).

    A plane wave produces the surface pressure sum_n (2n + 1) j^n b_n P_n(cos angle).
    """
    x = np.maximum(ka, 1e-4)
    n = np.arange(order + 1)
    # High degrees overflow where their mode is negligible.
    with np.errstate(over="ignore", invalid="ignore"):
        h = compute_spherical_hankel(order + 1, x)
        derivative = n / x[:, None] * h[:, :-1] - h[:, 1:]
        return np.nan_to_num(1j ** (n - 1) / (x[:, None] ** 2 * derivative))
