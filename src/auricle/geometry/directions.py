"""Unit vectors and angles: x front, y left, z up, azimuth anticlockwise from +x."""

import numpy as np
from numpy.typing import ArrayLike

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize


def from_angles(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> FloatArray:
    """Convert broadcastable angles in degrees to unit vectors, shape (..., 3)."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    horizontal = np.cos(elevation)
    return np.stack([horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), np.sin(elevation)], axis=-1)


def to_angles(vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return azimuth in (-180, 180] and elevation, in degrees, of `vectors` (..., 3) of any length."""
    x = vectors[..., 0]
    y = vectors[..., 1]
    z = vectors[..., 2]
    return wrap_deg(np.degrees(np.arctan2(y, x))), np.degrees(np.arctan2(z, np.hypot(x, y)))


def wrap_deg(angle_deg: FloatArray) -> FloatArray:
    """Wrap `angle_deg` to (-180, 180]."""
    return 180 - (180 - angle_deg) % 360


def build_fibonacci_sphere(point_count: int) -> FloatArray:
    """Return nearly uniform unit vectors on a Fibonacci spiral, shape (point_count, 3)."""
    indices = np.arange(point_count) + 0.5
    return from_angles(indices * 180 * (3 - np.sqrt(5)), np.degrees(np.arcsin(1 - 2 * indices / point_count)))


def compute_tangents(directions: FloatArray) -> FloatArray:
    """Return an orthonormal basis (..., 2, 3) of the tangent plane at each of `directions` (..., 3)."""
    first = normalize(np.cross(directions, np.eye(3)[np.abs(directions).argmin(axis=-1)]))
    return np.stack([first, np.cross(directions, first)], axis=-2)


def build_rotation_matrix(
    yaw_deg: ArrayLike, pitch_deg: ArrayLike = 0.0, roll_deg: ArrayLike = 0.0
) -> FloatArray:
    """Return the rotation (..., 3, 3) from an array's frame to the world frame.

    The rotations are right-handed, and applied in this order: roll about x, pitch about y, yaw about z.
    """

    def build_axis_rotation(angle_deg: ArrayLike, from_axis: int, to_axis: int) -> FloatArray:
        angle = np.radians(angle_deg)
        matrix = np.tile(np.eye(3), (*np.shape(angle), 1, 1))
        matrix[..., from_axis, from_axis] = np.cos(angle)
        matrix[..., to_axis, to_axis] = np.cos(angle)
        matrix[..., to_axis, from_axis] = np.sin(angle)
        matrix[..., from_axis, to_axis] = -np.sin(angle)
        return matrix

    return (
        build_axis_rotation(yaw_deg, 0, 1)
        @ build_axis_rotation(pitch_deg, 2, 0)
        @ build_axis_rotation(roll_deg, 1, 2)
    )
