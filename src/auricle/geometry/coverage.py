"""The directions that an array can distinguish, and how ambiguous ones are reported."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.directions import compute_tangents, to_angles

CoverageKind = Literal["line", "flat", "sphere", "horizon"]
_MIN_RELATIVE_EXTENT = 0.05  # An axis with less extent than this, relative to the longest, is unobservable.
_OBSERVABLE_SPREAD_M = 0.03  # On a wide array, this standard deviation along an axis is always observable.
_UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class Coverage:
    """The observable part of the sphere.

    Attributes:
        kind: "line" observes the angle to its axis, "flat" a hemisphere and "sphere" all directions.
            "horizon" applies to responses measured on one circle.
        axes: Three world vectors as rows. For a line: its axis, the reported side, and their cross product.
            For a plane or circle: two in-plane axes, and the normal on the reported side.
    """

    kind: CoverageKind
    axes: FloatArray

    @classmethod
    def from_positions(cls, positions: FloatArray, rotation: FloatArray) -> Coverage:
        """Derive the coverage of `positions` (microphones, 3), mounted with the matrix `rotation` (3, 3)."""
        _, singular_values, axes = np.linalg.svd(positions - positions.mean(axis=0))
        limit = min(_MIN_RELATIVE_EXTENT * singular_values[0], _OBSERVABLE_SPREAD_M * np.sqrt(len(positions)))
        rank = int((singular_values > limit).sum())
        if rank == 2:
            normal = rotation @ _orient_normal(axes[2])
            return cls("flat", np.vstack([compute_tangents(normal), normal]))
        if rank == 1:
            axis = rotation @ axes[0]
            front = rotation @ _orient_normal(normalize(np.cross(_UP, axes[0])))
            if abs(axis[2]) > np.sqrt(0.5):
                axis = axis * np.sign(axis[2])
                side = np.array([1.0, 0, 0]) if axis[2] > 0.9999 else axis[2] * axis - _UP
                side = normalize(side - (side @ axis) * axis)
            else:
                side = _orient_normal(normalize(np.cross(_UP, axis)))
                side = -side if side @ front < -0.1 else side
            return cls("line", np.stack([axis, side, np.cross(axis, side)]))
        return cls("sphere", np.eye(3))

    @property
    def observable_axes(self) -> FloatArray:
        """The axes along which a direction's component is observable, shape (1 to 3, 3)."""
        return self.axes[: {"line": 1, "flat": 2, "horizon": 2, "sphere": 3}[self.kind]]

    @property
    def is_vertical_line(self) -> bool:
        """Whether the array is a line within 45 degrees of vertical."""
        return self.kind == "line" and abs(self.axes[0, 2]) > np.sqrt(0.5)

    def lift(self, components: FloatArray) -> FloatArray:
        """Map `components` (..., observable axes) to the nearest reportable unit vectors (..., 3)."""
        vectors = components @ self.observable_axes
        if self.kind in ("line", "flat"):
            unobserved_component = np.sqrt(np.maximum(1 - (components**2).sum(axis=-1, keepdims=True), 0))
            vectors = vectors + unobserved_component * self.axes[components.shape[-1]]
        return normalize(vectors)

    def fold(self, directions: FloatArray) -> FloatArray:
        """Map unit vectors (..., 3) to the reportable ones with the same array response."""
        return self.lift(directions @ self.observable_axes.T)

    def compute_angles(self, directions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the reported azimuth and elevation of `directions` (..., 3) in degrees, NaN if unknown."""
        unknown = np.full(directions.shape[:-1], np.nan)
        if self.is_vertical_line:
            return unknown, to_angles(self.fold(directions))[1]
        if self.kind == "line":
            horizontal_axis = self.axes[0] * [1, 1, 0]
            horizontal_norm = np.linalg.norm(horizontal_axis)
            axial = np.clip(directions @ self.axes[0] / horizontal_norm, -1, 1)[..., None]
            lateral = np.sqrt(1 - axial**2) + 1e-9  # The offset keeps endfire on the reported side.
            return to_angles(axial * horizontal_axis / horizontal_norm + lateral * self.axes[1])[0], unknown
        azimuth, elevation = to_angles(self.fold(directions))
        return azimuth, unknown if self.kind == "horizon" else elevation

    def describe(self) -> str:
        """Return the reported range as text for users."""
        if self.is_vertical_line:
            return "elevation only"
        if self.kind == "line":
            broadside_deg = round(float(to_angles(self.axes[1])[0]))
            return f"azimuth {broadside_deg - 90} to {broadside_deg + 90}; cannot tell front from back"
        if self.kind == "flat":
            axis = int(np.abs(self.axes[2]).argmax())
            side = "+-"[int(self.axes[2, axis] < 0)] + "xyz"[axis]
            return f"azimuth and elevation, on the {side} side of its plane"
        return "azimuth only" if self.kind == "horizon" else "azimuth and elevation"


def _orient_normal(normal: FloatArray) -> FloatArray:
    """Choose the sign of `normal` that points towards +z, else +x, else +y."""
    for axis in (2, 0, 1):
        if abs(normal[axis]) > 0.1:
            return normal if normal[axis] > 0 else -normal
    return normal
