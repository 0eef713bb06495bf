"""Plane-wave responses. They are all that an estimator knows about an array."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.geometry.harmonics import compute_rigid_modes, compute_sn3d, compute_truncation_order


class Steering(ABC):
    """The response of an array's channels to plane waves, in the array's own frame.

    Attributes:
        positions: In meters, shape (microphones, 3). All zero for coincident channels.
    """

    positions: FloatArray

    @abstractmethod
    def response(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        """Compute the response. A delay of t seconds is exp(-j 2 pi f t), as in NumPy's forward FFT.

        Args:
            frequencies_hz: Shape (frequencies,).
            directions: Unit vectors towards the sources, shape (directions, 3).
            speed_of_sound: In m/s.

        Returns:
            Complex gains, shape (frequencies, microphones, directions).
        """

    @abstractmethod
    def subset(self, microphone_indices: IntArray) -> Self:
        """Return the steering of the microphones at the zero-based `microphone_indices`."""

    def scale(self, factor: float) -> Self:
        """Return the steering of an array that is `factor` times as large."""
        return copy.replace(self, positions=factor * self.positions)  # type: ignore[arg-type]

    def compute_diffuse_covariance(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        """Return the covariance in an isotropic field, shape (frequencies, microphones, microphones).

        The default averages over `directions`, uniform unit vectors of shape (directions, 3).
        """
        responses = generate_responses(self, frequencies_hz, directions, speed_of_sound)
        return np.concatenate([response @ response.conj().mT / len(directions) for response in responses])


def generate_responses(
    steering: Steering, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
) -> Iterator[ComplexArray]:
    """Yield `steering.response` for consecutive chunks of `frequencies_hz`, which bounds the memory."""
    for chunk_hz in np.array_split(frequencies_hz, len(frequencies_hz) * len(steering.positions) // 2048 + 1):
        yield steering.response(chunk_hz.astype(float), directions, speed_of_sound)


def compute_phasors(phase: FloatArray) -> ComplexArray:
    """Return exp(j `phase`) in single precision, at a tenth of the cost of a complex exponential."""
    phase = phase.astype(np.float32, copy=False)
    result = np.empty(phase.shape, np.complex64)
    result.real = np.cos(phase)
    result.imag = np.sin(phase)
    return result


def compute_spherical_paths_m(
    positions: FloatArray, directions: FloatArray, curvatures: FloatArray
) -> FloatArray:
    """Return how much farther each point source is from each position than from the origin.

    Args:
        positions: Shape (microphones, 3).
        directions: Unit vectors, shape (sources, 3).
        curvatures: 1 / distance, which is 0 for a plane wave, shape (sources,).

    Returns:
        Shape (sources, microphones).
    """
    terms = curvatures[:, None] * np.vecdot(positions, positions) - 2 * directions @ positions.T
    return terms / (1 + np.sqrt(np.maximum(1 + curvatures[:, None] * terms, 0)))


@dataclass(frozen=True, eq=False)
class OpenSteering(Steering):
    """Omnidirectional microphones in free field."""

    positions: FloatArray

    @override
    def response(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        path_advance_m = ((self.positions - self.positions.mean(axis=0)) @ directions.T).astype(np.float32)
        wavenumbers = (2 * np.pi * frequencies_hz / speed_of_sound).astype(np.float32)
        return compute_phasors(wavenumbers[:, None, None] * path_advance_m)

    @override
    def compute_diffuse_covariance(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        """Use the closed form, a sinc of the distance in half wavelengths."""
        distances_m = np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)
        return np.sinc(2 * frequencies_hz[:, None, None] * distances_m / speed_of_sound).astype(np.complex64)

    @override
    def subset(self, microphone_indices: IntArray) -> Self:
        return replace(self, positions=self.positions[microphone_indices])


@dataclass(frozen=True, eq=False)
class RigidSphereSteering(Steering):
    """Microphones on the surface of a rigid sphere that is centered at the origin."""

    positions: FloatArray

    @property
    def radius_m(self) -> float:
        """The mean distance of the microphones from the origin."""
        return float(np.linalg.norm(self.positions, axis=1).mean())

    @override
    def response(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        ka = 2 * np.pi * frequencies_hz * self.radius_m / speed_of_sound
        order = compute_truncation_order(ka.max())
        modes = (compute_rigid_modes(order, ka) * (2 * np.arange(order + 1) + 1)).astype(np.complex64)
        cosines = normalize(self.positions) @ directions.T
        legendre = np.polynomial.legendre.legvander(cosines.ravel(), order).T.astype(np.complex64)
        return (modes @ legendre).reshape(len(ka), *cosines.shape)

    @override
    def subset(self, microphone_indices: IntArray) -> Self:
        return replace(self, positions=self.positions[microphone_indices])


# For each FuMa channel (W X Y Z R S T U V K L M N O P Q): its ACN index, and the peak of that SN3D harmonic.
_FUMA_ACN = (0, 3, 1, 2, 6, 7, 5, 8, 4, 12, 13, 11, 14, 10, 15, 9)
_FUMA_PEAKS = np.sqrt([2, 1, 1, 1, 1, *[3 / 4] * 4, 1, *[32 / 45] * 2, *[5 / 9] * 2, *[5 / 8] * 2])


@dataclass(frozen=True, eq=False)
class AmbisonicSteering(Steering):
    """Channels that are spherical harmonics, in the AmbiX or the FuMa convention."""

    order: int
    fuma: bool = False

    @property
    def orders(self) -> range:
        """The supported orders of this convention."""
        return range(1, 4 if self.fuma else 8)

    @property
    def positions(self) -> FloatArray:  # type: ignore[override]
        """All zero, because the channels are coincident."""
        return np.zeros(((self.order + 1) ** 2, 3))

    @override
    def response(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        gains = compute_sn3d(self.order, directions)
        if self.fuma:
            gains = gains[list(_FUMA_ACN[: len(gains)])] / _FUMA_PEAKS[: len(gains), None]
        return np.tile(gains.astype(np.complex64), (len(frequencies_hz), 1, 1))

    @override
    def subset(self, microphone_indices: IntArray) -> Self:
        raise TypeError("an Ambisonic array does not support subsets of its channels")

    @override
    def scale(self, factor: float) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class MeasuredSteering(Steering):
    """Responses interpolated between measurements.

    Attributes:
        positions: In meters, shape (microphones, 3).
        directions: Unit vectors of the measurements, shape (directions, 3).
        impulse_responses: Shape (directions, microphones, samples).
        sample_rate: Of the impulse responses, in Hz.
        delays_s: Added to the responses, shape (directions, microphones).
        file: The SOFA file that holds them.
    """

    positions: FloatArray
    directions: FloatArray
    impulse_responses: FloatArray
    sample_rate: float
    delays_s: FloatArray
    file: Path

    @override
    def response(
        self, frequencies_hz: FloatArray, directions: FloatArray, speed_of_sound: float
    ) -> ComplexArray:
        nearest, weights = self._compute_interpolation_weights(directions)
        used_indices, nearest = np.unique(nearest, return_inverse=True)
        nearest = nearest.reshape(weights.shape)
        times = np.arange(self.impulse_responses.shape[2]) / self.sample_rate
        transform = compute_phasors(-2 * np.pi * (frequencies_hz[:, None] * times % 1))
        responses = self.impulse_responses[used_indices].astype(np.complex64)
        spectra = (transform @ responses.reshape(-1, len(times)).T).reshape(-1, *responses.shape[:2])
        spectra *= compute_phasors(-2 * np.pi * frequencies_hz[:, None, None] * self.delays_s[used_indices])
        reference = spectra[:, nearest[:, 0]].conj()
        result = np.zeros_like(reference)
        for neighbor, weight in zip(nearest.T, weights.T.astype(np.float32)):
            # Align the measurements' arbitrary bulk delays, or neighbors would cancel.
            other = spectra[:, neighbor]
            alignment = compute_phasors(-np.angle(np.einsum("fgm,fgm->fg", reference, other)))
            result += other * (weight * alignment)[..., None]
        return result.transpose(0, 2, 1)

    def _compute_interpolation_weights(self, directions: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each direction's nearest measurements and their weights, by Gaussian kernel regression."""
        nearest = np.argsort(-directions @ self.directions.T, axis=1)[:, :8]
        neighbor_directions = self.directions[nearest]
        distances = 1 - np.einsum("gkx,gx->gk", neighbor_directions, directions)
        kernel_width = 4 * distances[:, -1:] + 1e-9
        kernel = np.exp(
            (neighbor_directions @ neighbor_directions.transpose(0, 2, 1) - 1) / kernel_width[..., None]
        )
        regularized = kernel + 1e-5 * np.eye(nearest.shape[1])
        weights = np.linalg.solve(regularized, np.exp(-distances / kernel_width)[..., None])[..., 0]
        return nearest, weights / weights.sum(axis=1, keepdims=True)

    @override
    def subset(self, microphone_indices: IntArray) -> Self:
        return replace(
            self,
            positions=self.positions[microphone_indices],
            impulse_responses=self.impulse_responses[:, microphone_indices],
            delays_s=self.delays_s[:, microphone_indices],
        )

    @override
    def scale(self, factor: float) -> Self:
        return replace(
            super().scale(factor), sample_rate=self.sample_rate / factor, delays_s=factor * self.delays_s
        )
