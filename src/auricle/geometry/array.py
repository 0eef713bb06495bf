"""The microphone array: its steering, mounting and channel map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.errors import InputError, format_list
from auricle.geometry.coverage import Coverage
from auricle.geometry.directions import build_rotation_matrix
from auricle.geometry.steering import (
    AmbisonicSteering,
    MeasuredSteering,
    OpenSteering,
    RigidSphereSteering,
    Steering,
)

MAX_MICROPHONES = 128
MAX_CHANNELS = 1024
MIN_APERTURE_M = 0.005
MAX_APERTURE_M = 20.0
MAX_SPHERE_RADIUS_M = 0.5
METERS_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_MIN_SPACING_M = 0.0005


@dataclass(frozen=True, eq=False)
class Array:
    """A microphone array. Create one with `Array.from_positions` or `auricle.load_array`.

    Attributes:
        steering: The plane-wave response in the array's own frame.
        name: Used in messages and plots.
        channels: The one-based stream channel of each microphone. None means 1, 2, 3, ...
        channel_count: Channels in the stream. If None while `channels` is set, any sufficient count is
            accepted.
        rotation_deg: Yaw, pitch and roll of the mounting. Directions are reported in the world frame.
        speed_of_sound: In m/s.
        description: The device's full name.
        inverted: One-based channels whose polarity is reversed on input.
        gains_db: Each microphone's sensitivity, which is removed on input. Empty means equal ones.
    """

    steering: Steering
    name: str = "the array"
    channels: tuple[int, ...] | None = None
    channel_count: int | None = None
    rotation_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    speed_of_sound: float = 343.0
    description: str = ""
    inverted: tuple[int, ...] = ()
    gains_db: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        check_microphone_count(self.microphone_count)
        if not 100 <= self.speed_of_sound <= 2000:
            raise InputError(f"speed_of_sound is {self.speed_of_sound:g}; give it in m/s (343 in air)")
        channels = self.channels
        if channels is not None:
            if len(channels) != self.microphone_count:
                raise InputError(
                    f"{len(channels)} channels are listed for {self.microphone_count} microphones; "
                    "list one for each"
                )
            if min(channels) < 1 or len(set(channels)) < len(channels):
                raise InputError(f"channels must be distinct and counted from 1, got {list(channels)}")
        if not set(self.inverted) <= set((self.channel_indices + 1).tolist()):
            raise InputError(
                f"inverted must list only channels that have a microphone, got {list(self.inverted)}"
            )
        if self.gains_db and not (
            len(self.gains_db) == self.microphone_count and all(abs(gain) <= 60 for gain in self.gains_db)
        ):
            raise InputError(
                "gains_db must have a value from -60 to 60 for each microphone, got "
                f"{list(self.gains_db)!r:.60}"
            )
        highest_channel = max(channels) if channels else self.microphone_count
        if (
            not highest_channel
            <= (highest_channel if self.channel_count is None else self.channel_count)
            <= MAX_CHANNELS
        ):
            raise InputError(
                f"the array uses channel {highest_channel}, so channel_count must be from "
                f"{highest_channel} to {MAX_CHANNELS}, got {self.channel_count}"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Array) and self._equality_key == other._equality_key

    def __hash__(self) -> int:
        return hash(self._equality_key)

    @cached_property
    def _equality_key(self) -> tuple[object, ...]:
        """The fields that affect behavior. Equal arrays share cached steering tables."""
        fields = [
            value.tobytes() if isinstance(value, np.ndarray) else value
            for value in vars(self.steering).values()
        ]
        mounting = tuple(self.rotation_deg), self.speed_of_sound
        return (
            type(self.steering),
            *fields,
            self.channels,
            self.channel_count,
            self.inverted,
            self.gains_db,
            *mounting,
        )

    @classmethod
    def from_positions(
        cls,
        positions: ArrayLike,
        *,
        unit: str = "m",
        baffle: str = "open",
        channels: Sequence[int] | None = None,
        channel_count: int | None = None,
        rotation_deg: tuple[float, float, float] = (0.0, 0.0, 0.0),
        speed_of_sound: float = 343.0,
        name: str = "the array",
        description: str = "",
    ) -> Array:
        """Create an array from microphone coordinates.

        Args:
            positions: Shape (microphones, 3) or (microphones, 2).
            unit: Of `positions`: "m", "cm" or "mm".
            baffle: "open", or "rigid-sphere" for microphones on a sphere centered at the origin.
            channels: The one-based stream channel of each microphone.
            channel_count: Channels in the stream.
            rotation_deg: Yaw, pitch and roll of the mounting.
            speed_of_sound: In m/s.
            name: Used in messages and plots.
            description: The device's full name.

        Raises:
            InputError: The geometry or the channel map is invalid.
        """
        if unit not in METERS_PER_UNIT:
            raise InputError(f"the unit {unit!r} is unknown; use {format_list(METERS_PER_UNIT, 'or')}")
        if baffle not in ("open", "rigid-sphere"):
            raise InputError(f"the baffle {baffle!r} is unknown; use open or rigid-sphere")
        positions_m = _parse_positions(positions) * METERS_PER_UNIT[unit]
        _check_size(positions_m)
        steering = OpenSteering(positions_m) if baffle == "open" else _build_sphere_steering(positions_m)
        channel_numbers = None if channels is None else tuple(channels)
        return cls(steering, name, channel_numbers, channel_count, rotation_deg, speed_of_sound, description)

    @property
    def microphone_count(self) -> int:
        """Number of microphones, or of harmonics for Ambisonics."""
        return len(self.steering.positions)

    @property
    def is_ambisonic(self) -> bool:
        """Whether the channels are spherical harmonics."""
        return isinstance(self.steering, AmbisonicSteering)

    @property
    def is_open(self) -> bool:
        """Whether the microphones are omnidirectional and in free air."""
        return isinstance(self.steering, OpenSteering)

    @property
    def channel_indices(self) -> IntArray:
        """The zero-based stream channel of each microphone, shape (microphones,)."""
        return np.array(self.channels) - 1 if self.channels else np.arange(self.microphone_count)

    @property
    def signs(self) -> FloatArray:
        """The polarity correction of each microphone, 1 or -1, shape (microphones,)."""
        return np.where(np.isin(self.channel_indices + 1, self.inverted), -1, 1).astype(np.float32)

    @cached_property
    def corrections(self) -> FloatArray:
        """The factors that undo each microphone's polarity and gain, shape (microphones,)."""
        return self.signs * 10 ** (-np.array(self.gains_db or 0, np.float32) / 20)

    @property
    def required_channel_count(self) -> int:
        """The minimum number of channels in a recording from this array."""
        return self.channel_count or int(self.channel_indices.max()) + 1

    @cached_property
    def rotation(self) -> FloatArray:
        """The rotation matrix (3, 3) from the array's frame to the world frame."""
        return build_rotation_matrix(*self.rotation_deg)

    @property
    def positions(self) -> FloatArray:
        """Microphone positions in the world frame, in meters, shape (microphones, 3)."""
        return self.steering.positions @ self.rotation.T

    @cached_property
    def aperture_m(self) -> float:
        """The maximum distance between two microphones."""
        return float(compute_pairwise_distances(self.steering.positions).max())

    @cached_property
    def coverage(self) -> Coverage:
        """The set of directions that the array can distinguish."""
        coverage = Coverage.from_positions(self.steering.positions, self.rotation)
        if isinstance(self.steering, RigidSphereSteering) and coverage.kind == "flat":
            # Off the equator, the sphere's shadow distinguishes the two sides of the plane.
            return Coverage.from_positions(np.vstack([self.steering.positions, [0, 0, 0]]), self.rotation)
        if isinstance(self.steering, MeasuredSteering) and coverage.kind != "line":
            measured = Coverage.from_positions(self.steering.directions, self.rotation)
            if measured.kind == "flat":
                return Coverage("horizon", measured.axes)
        return coverage

    def response(self, frequencies_hz: ArrayLike, directions: ArrayLike) -> ComplexArray:
        """Compute the plane-wave response.

        Args:
            frequencies_hz: Shape (frequencies,).
            directions: Unit vectors towards the sources, in the world frame, shape (directions, 3).

        Returns:
            Complex gains, shape (frequencies, microphones, directions).
        """
        local_directions = np.atleast_2d(directions) @ self.rotation
        return self.steering.response(
            np.atleast_1d(frequencies_hz).astype(float), local_directions, self.speed_of_sound
        )

    def subset(self, microphone_indices: IntArray) -> Array:
        """Return the array that has only the microphones at the zero-based `microphone_indices`."""
        if np.array_equal(microphone_indices, np.arange(self.microphone_count)):
            return self
        channels = tuple((self.channel_indices[microphone_indices] + 1).tolist())
        inverted = tuple(channel for channel in self.inverted if channel in channels)
        return replace(
            self,
            steering=self.steering.subset(microphone_indices),
            channels=channels,
            inverted=inverted,
            gains_db=tuple(self.gains_db[index] for index in microphone_indices if self.gains_db),
        )

    def rescale(self, scale: float) -> Array:
        """Return an open or rigid-sphere array with its positions multiplied by `scale`."""
        baffle = "rigid-sphere" if isinstance(self.steering, RigidSphereSteering) else "open"
        return replace(
            self, steering=Array.from_positions(self.steering.positions * scale, baffle=baffle).steering
        )

    def for_channel_count(self, channel_count: int) -> Array | None:
        """Return the array for a stream of `channel_count` channels, or None if they are incompatible.

        An Ambisonic array takes its order from the channel count.
        """
        if self.channel_count or not (self.channels or self.is_ambisonic):
            return self if channel_count == self.required_channel_count else None
        if self.channels:
            return self if self.required_channel_count <= channel_count <= MAX_CHANNELS else None
        return self.with_harmonic_count(channel_count)

    def with_harmonic_count(self, harmonic_count: int) -> Array | None:
        """Return this Ambisonic array at the order with `harmonic_count` channels, or None if none exists."""
        steering = self.steering
        order = round(harmonic_count**0.5) - 1
        if not isinstance(steering, AmbisonicSteering) or (order + 1) ** 2 != harmonic_count:
            return None
        if order == steering.order:
            return self
        return replace(self, steering=replace(steering, order=order)) if order in steering.orders else None


def compute_pairwise_distances(positions: FloatArray) -> FloatArray:
    """Return the distance matrix (points, points) of `positions`, shape (points, 3)."""
    distances_m: FloatArray = np.linalg.norm(positions[:, None] - positions, axis=-1)
    return distances_m


def check_microphone_count(microphone_count: int) -> None:
    """Raise InputError unless `microphone_count` is supported."""
    if not 2 <= microphone_count <= MAX_MICROPHONES:
        raise InputError(f"an array must have 2 to {MAX_MICROPHONES} microphones, got {microphone_count}")


def _parse_positions(positions: ArrayLike) -> FloatArray:
    """Return shape (microphones, 3) from a table that may be transposed or lack the z column."""
    try:
        table = np.array(positions, dtype=float)
    except TypeError, ValueError, OverflowError:
        table = np.empty(0)
    if table.ndim == 2 and table.shape[0] in (2, 3) and table.shape[1] > 3:
        table = table.T
    if table.ndim != 2 or table.shape[1] not in (2, 3) or not (np.abs(table) < 1e9).all():
        raise InputError("positions must be finite numbers, with one row of x, y, z for each microphone")
    check_microphone_count(len(table))
    if table.shape == (3, 2) and (table == 0).all(axis=1).sum() == 2:  # A transposed pair on one axis.
        table = table.T
    return np.pad(table, ((0, 0), (0, 3 - table.shape[1])))


def _check_size(positions: FloatArray) -> None:
    distances_m = compute_pairwise_distances(positions)
    if distances_m.max() > 0 and not MIN_APERTURE_M <= distances_m.max() <= MAX_APERTURE_M:
        raise InputError(
            f"the array is {distances_m.max():g} m across, "
            f"outside the supported {MIN_APERTURE_M:g} to {MAX_APERTURE_M:g} m; use a part of it or, if "
            'the unit is wrong, write "unit": "cm" or "mm" in JSON, or columns x_mm, y_mm, z_mm in CSV'
        )
    coincident_pairs = np.argwhere(np.triu(distances_m < _MIN_SPACING_M, 1)) + 1
    if len(coincident_pairs):
        hint = " (each row is one microphone's x, y, z)" if len(positions) == 3 else ""
        raise InputError(
            f"microphones {format_list(coincident_pairs[0])} are at the same point; correct their "
            f"positions{hint}"
        )


def _build_sphere_steering(positions: FloatArray) -> RigidSphereSteering:
    radii = np.linalg.norm(positions, axis=1)
    if radii.min() < 0.9 * radii.max() or radii.max() > MAX_SPHERE_RADIUS_M:
        raise InputError(
            f"the microphones are {radii.min():.3g} to {radii.max():.3g} m from the origin; a rigid sphere "
            f"must be centred there, with all of them at one radius of at most {MAX_SPHERE_RADIUS_M} m"
        )
    return RigidSphereSteering(positions)
