"""A shoebox room: its image sources and their energy decay."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray, IntArray
from auricle.errors import InputError
from auricle.geometry.directions import from_angles
from auricle.simulation.kernels import combine_axes

MIN_SIDE_M = 1.0
MAX_SIDE_M = 100.0
MAX_RT60_S = 10.0
_IMAGES_PER_CHUNK = 60_000


class Images(NamedTuple):
    """Image sources.

    Attributes:
        offsets: From the array, in meters, shape (images, 3).
        gains: Product of the walls' reflection factors, shape (images, bands).
        mirrored: -1 along each axis in which the source is mirrored, else 1, shape (images, 3).
    """

    offsets: FloatArray
    gains: FloatArray
    mirrored: IntArray


@dataclass(frozen=True, eq=False, init=False)
class Room:
    """A shoebox with one corner at the origin.

    Args:
        size_m: Side lengths, shape (3,).
        absorption: Energy absorption coefficient: one number; six, for the walls at x = 0, x = Lx, y = 0 and
            y = Ly, the floor and the ceiling; or a table of shape (6, bands) or (1, bands).
        bands_hz: The frequency of each column of the table. Gains are interpolated between them.
    """

    size_m: FloatArray  # (3,)
    absorption: FloatArray  # (6, bands)
    bands_hz: tuple[float, ...]

    def __init__(
        self, size_m: ArrayLike, absorption: ArrayLike, bands_hz: tuple[float, ...] = (1000.0,)
    ) -> None:
        table = np.array(absorption, dtype=float)
        table = table.reshape(-1, 1) if table.ndim < 2 else table
        if table.ndim != 2 or len(table) not in (1, 6) or table.shape[1] not in (1, len(bands_hz)):
            raise InputError(
                f"absorption must be one number, six numbers or a table (6, bands), got shape {table.shape}"
            )
        if not ((table >= 0) & (table <= 1)).all():
            raise InputError(f"absorption must be from 0 to 1, got {table.min():g} to {table.max():g}")
        if not (np.diff([0, *bands_hz]) > 0).all():
            raise InputError(f"bands_hz must be ascending and above 0, got {bands_hz}")
        object.__setattr__(self, "size_m", validate_size(size_m))
        object.__setattr__(self, "absorption", np.broadcast_to(table, (6, len(bands_hz))))
        object.__setattr__(self, "bands_hz", tuple(bands_hz))

    @classmethod
    def from_rt60(cls, size_m: ArrayLike, rt60_s: float) -> Room:
        """Create a room with uniform absorption, by Sabine's formula.

        Args:
            size_m: Side lengths, shape (3,).
            rt60_s: Reverberation time. 0 gives an anechoic room.
        """
        size = validate_size(size_m)
        min_rt60_s = compute_min_rt60_s(size)
        if rt60_s and not min_rt60_s <= rt60_s <= MAX_RT60_S:
            raise InputError(
                f"no walls give a room of {describe_size(size)} an RT60 of {rt60_s:g} s; "
                f"use {np.ceil(min_rt60_s * 100) / 100:g} to {MAX_RT60_S:g} s, or 0 for no reflections"
            )
        return cls(size, min_rt60_s / rt60_s if rt60_s else 1.0)

    @property
    def volume_m3(self) -> float:
        """The room's volume."""
        return float(self.size_m.prod())

    @property
    def is_anechoic(self) -> bool:
        """Whether all walls are fully absorbing."""
        return bool((self.absorption == 1).all())

    def check_inside(self, label: str, points: FloatArray) -> None:
        """Raise InputError, naming `label`, if any of `points` (..., 3) is outside the room."""
        outside = ~((points >= 0) & (points <= self.size_m)).all(axis=-1)
        if outside.any():
            coordinates = ", ".join(f"{x:.3g}" for x in points[outside][0])
            raise InputError(
                f"{label} at ({coordinates}) is outside the room of {describe_size(self.size_m)}; move it in"
            )

    def generate_images(
        self, source: FloatArray, receiver: FloatArray, radius_m: float, max_order: int | None
    ) -> Iterator[Images]:
        """Yield, in chunks, the images of `source` within `radius_m` of `receiver` and up to `max_order`."""
        factors = np.sqrt(1 - self.absorption)
        limit = 1 << 30 if max_order is None else max_order
        axes = []
        for axis, side in enumerate(self.size_m):
            max_cell = min(int(radius_m / side) + 1, limit)
            cell = np.arange(-max_cell, max_cell + 1)  # Index of the mirrored room that contains the image.
            odd = cell & 1
            offset = (cell + odd) * side + (1 - 2 * odd) * source[axis] - receiver[axis]
            low = np.abs(cell // 2)[:, None]
            high = np.abs((cell + 1) // 2)[:, None]
            axes.append((cell, offset, factors[2 * axis] ** low * factors[2 * axis + 1] ** high))
        stride = max(_IMAGES_PER_CHUNK // (len(axes[1][0]) * len(axes[2][0])), 1)
        for start in range(0, len(axes[0][0]), stride):
            part = slice(start, start + stride)
            first = axes[0][0][part], axes[0][1][part], axes[0][2][part]
            yield Images(*combine_axes(first, axes[1], axes[2], float(radius_m), limit))

    def compute_energy_density(self, distances_m: FloatArray) -> FloatArray:
        """Return the mean image energy per meter of path, with 1/r spreading, shape (distances, bands).

        A ray hits each pair of walls at a rate proportional to its component along their normal. Grazing rays
        decay slowly, so the decay is not Sabine's single exponential.
        """
        factors = np.log(np.maximum(1 - self.absorption, 1e-12))
        loss_per_m = _RAYS @ ((factors[::2] + factors[1::2]) / (2 * self.size_m[:, None]))
        return 4 * np.pi / self.volume_m3 * (np.exp(distances_m[:, None, None] * loss_per_m.T) @ _RAY_WEIGHTS)


def _build_octant_quadrature(count: int) -> tuple[FloatArray, FloatArray]:
    """Return Gauss-Legendre directions over one octant of the sphere, and their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    azimuth, elevation = np.meshgrid(45 * (nodes + 1), 45 * (nodes + 1))
    quadrature_weights = np.outer(weights, weights) * np.cos(np.radians(elevation))
    return from_angles(
        azimuth.ravel(), elevation.ravel()
    ), quadrature_weights.ravel() / quadrature_weights.sum()


_RAYS, _RAY_WEIGHTS = _build_octant_quadrature(12)


def validate_size(size_m: ArrayLike) -> FloatArray:
    """Return `size_m` as an array of shape (3,). Raise InputError if it is out of range."""
    size = np.array(size_m, dtype=float)
    if size.shape != (3,) or not ((size >= MIN_SIDE_M) & (size <= MAX_SIDE_M)).all():
        raise InputError(
            f"size_m must be three lengths of {MIN_SIDE_M:g} to {MAX_SIDE_M:g} m, got {size.tolist()}"
        )
    return size


def compute_min_rt60_s(size_m: FloatArray) -> float:
    """Return Sabine's reverberation time for a room of `size_m` with fully absorbing walls."""
    return float(24 * np.log(10) / 343 * size_m.prod() / (2 * size_m @ np.roll(size_m, 1)))


def describe_size(size_m: FloatArray) -> str:
    """Format `size_m` as in "6 x 5 x 3 m"."""
    return " x ".join(f"{side:.3g}" for side in size_m) + " m"
