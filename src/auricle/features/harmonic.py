"""Spherical-harmonic coefficients (SHC) as features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.features.base import SpectralExtractor
from auricle.geometry.array import Array
from auricle.geometry.directions import build_fibonacci_sphere
from auricle.geometry.encoding import compute_harmonic_encoder
from auricle.geometry.harmonics import compute_n3d, compute_rigid_modes, list_degrees
from auricle.geometry.steering import RigidSphereSteering
from auricle.schema import key

ORDER = 3
HARMONIC_COUNT = (ORDER + 1) ** 2
_REFERENCE_RADIUS_S = 0.042 / 343  # The em32's radius over the speed of sound.
_REGULARIZATION = 0.05  # Limits the gain of the inverse mode strength to 1 / (2 * this).
_MAX_CONDITION_NUMBER = 5.0
_RADIUS_RANGE_M = 0.015, 0.12
_PROBES = build_fibonacci_sphere(64)
_FROM_PROBES = np.linalg.pinv(compute_n3d(ORDER, _PROBES))
_FOCUS_SPREADS = np.radians([3, 12])
_NOISE_GAIN = 1.08
_SOURCE_GAIN = 1.18


@dataclass(frozen=True)
class HarmonicExtractor(SpectralExtractor):
    """Real N3D harmonics in ACN order, in the world frame, from 500 to 3875 Hz.

    For every array, each degree has the low-frequency roll-off of the em32's regularized inverse, so that one
    network serves all of them.
    """

    bins: ClassVar = range(16, 125)
    heat_map_directions: ClassVar = build_fibonacci_sphere(300)
    heat_map_width_deg: ClassVar = 12.0
    kind: Literal["harmonics"] = "harmonics"
    focus_share: float = key(0.0, 0, 1)  # Fraction of training crops rotated to have a source near +x.

    def __str__(self) -> str:
        return (
            f"Ambisonics of order {ORDER} or more, or at least {HARMONIC_COUNT} microphones all over a rigid "
            f"sphere of {100 * _RADIUS_RANGE_M[0]:g} to {100 * _RADIUS_RANGE_M[1]:g} cm radius"
        )

    @override
    def select_microphones(self, array: Array) -> IntArray | None:
        steering = array.steering
        is_supported = array.is_ambisonic or (
            isinstance(steering, RigidSphereSteering)
            and _RADIUS_RANGE_M[0] <= steering.radius_m <= _RADIUS_RANGE_M[1]
            and np.linalg.cond(compute_n3d(ORDER, normalize(steering.positions))) < _MAX_CONDITION_NUMBER
        )
        return (
            np.arange(array.microphone_count)
            if is_supported and array.microphone_count >= HARMONIC_COUNT
            else None
        )

    @override
    def transform_channels(self, array: Array, spectra: ComplexArray) -> ComplexArray:
        return _compute_encoder(self, array) @ np.ascontiguousarray(spectra)

    @property
    @override
    def rotate_to_source(self) -> Callable[[FloatArray, FloatArray], FloatArray] | None:
        return rotate_features if self.focus_share else None

    @override
    def decode_directions(self, array: Array, vectors: FloatArray) -> FloatArray:
        return normalize(vectors + np.array([1e-9, 0, 0]))

    @override
    def compute_gate(self, features: FloatArray, directions: FloatArray) -> FloatArray:
        """Gate on the mean gain of a beam towards each direction, which is 1 in isotropic noise."""
        points = features.reshape(-1, HARMONIC_COUNT, 2)
        power = np.einsum("pcr,pcr->p", points, points)
        beams = np.tensordot(points, compute_n3d(ORDER, directions.reshape(-1, 3)).astype(np.float32), (1, 0))
        gain = ((beams**2).sum(axis=1) / (power[:, None] + 1e-36)).sum(axis=0) / max(
            np.count_nonzero(power), 1
        )
        # The variance grows as fewer bins are nonzero.
        excess = (gain - 1) * np.sqrt(np.count_nonzero(power) / len(power))
        return np.interp(1 + excess, [_NOISE_GAIN, _SOURCE_GAIN], [0, 1]).reshape(directions.shape[:-1])

    @override
    def augment_rotation(
        self, features: FloatArray, targets: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Apply a random rotation or reflection to the sound field."""
        axes = rng.normal(size=(3, 3))
        sources = targets[targets.any(axis=-1)]
        if len(sources) and rng.random() < self.focus_share:
            axes[:, 0] = rng.choice(sources) + rng.uniform(*_FOCUS_SPREADS) * axes[:, 0]
        axes, upper = np.linalg.qr(axes)
        axes = (axes * np.sign(np.diag(upper))).T
        return rotate_features(axes, features), targets @ axes.T


def rotate_features(axes: FloatArray, features: FloatArray) -> FloatArray:
    """Express `features` (steps, bins, harmonics, 2) in the basis of the rows of `axes` (3, 3)."""
    mixing = np.kron((compute_n3d(ORDER, _PROBES @ axes.T) @ _FROM_PROBES).T, np.eye(2)).astype(np.float32)
    return (features.reshape(-1, len(mixing)) @ mixing).reshape(features.shape)


@lru_cache(4)
def _compute_encoder(extractor: HarmonicExtractor, array: Array) -> ComplexArray:
    """Return matrices (bins, harmonics, microphones), zero above a large sphere's aliasing frequency."""
    frequencies_hz = extractor.frequencies_hz
    degrees = list_degrees(ORDER)
    encoder = compute_harmonic_encoder(
        array, frequencies_hz, ORDER, array.microphone_count * _REGULARIZATION**2
    )
    self_gain = np.einsum("fhg,gh->fh", encoder @ array.response(frequencies_hz, _PROBES), _FROM_PROBES).real
    strength = (
        np.abs(compute_rigid_modes(ORDER, 2 * np.pi * frequencies_hz * _REFERENCE_RADIUS_S))[:, degrees] ** 2
    )
    gains = strength / (strength + _REGULARIZATION**2) / self_gain
    if isinstance(array.steering, RigidSphereSteering):
        ka = 2 * np.pi * frequencies_hz * array.steering.radius_m / array.speed_of_sound
        gains[ka > np.sqrt(array.microphone_count)] = 0
    return (gains[..., None] * encoder).astype(np.complex64)
