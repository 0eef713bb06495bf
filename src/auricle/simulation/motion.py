"""Position and orientation over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray
from auricle.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class Trajectory:
    """A piecewise-linear path whose points are evenly spaced over the duration of a sound.

    Args:
        positions_m: Room coordinates, shape (3,) or (points, 3).
        yaw_deg: One angle or several, anticlockwise from the room's +x. Write a full turn as 0 to 360.
    """

    positions_m: FloatArray
    yaw_deg: FloatArray

    def __init__(self, positions_m: ArrayLike, yaw_deg: ArrayLike = 0.0) -> None:
        positions = np.array(positions_m, dtype=float, ndmin=2)
        yaw = np.array(yaw_deg, dtype=float, ndmin=1)
        if positions.shape[1:] != (3,) or yaw.ndim != 1 or not (positions.size and yaw.size):
            raise InputError(
                "positions_m must have shape (3,) or (points, 3), and yaw_deg shape (points,), got "
                f"{positions.shape} and {yaw.shape}"
            )
        if not (np.isfinite(positions).all() and np.isfinite(yaw).all()):
            raise InputError("positions_m and yaw_deg must be finite")
        object.__setattr__(self, "positions_m", positions)
        object.__setattr__(self, "yaw_deg", yaw)

    @property
    def is_still(self) -> bool:
        """Whether both position and yaw are constant."""
        return not (np.ptp(self.positions_m, axis=0).any() or np.ptp(self.yaw_deg))

    def position_at(self, progress: FloatArray) -> FloatArray:
        """Return the positions (n, 3), in meters, at the fractions `progress` (n,) of the duration."""
        return np.column_stack([_interpolate(values, progress) for values in self.positions_m.T])

    def yaw_at(self, progress: FloatArray) -> FloatArray:
        """Return the yaws (n,), in degrees, at the fractions `progress` (n,) of the duration."""
        return _interpolate(self.yaw_deg, progress)


def _interpolate(values: FloatArray, progress: FloatArray) -> FloatArray:
    return np.interp(progress * (len(values) - 1), np.arange(len(values)), values)


def rotate_to_local(vectors: FloatArray, yaw_deg: FloatArray | float) -> FloatArray:
    """Express room `vectors` (n, 3) in a frame with the yaw `yaw_deg`, a scalar or shape (n,)."""
    horizontal = (vectors[:, 0] + 1j * vectors[:, 1]) * np.exp(-1j * np.radians(yaw_deg))
    return np.column_stack([horizontal.real, horizontal.imag, vectors[:, 2]])
