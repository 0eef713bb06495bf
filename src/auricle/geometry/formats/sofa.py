"""Measured impulse responses in a SOFA file (AES69)."""

from pathlib import Path
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.errors import InputError
from auricle.geometry.array import Array, check_microphone_count
from auricle.geometry.directions import from_angles
from auricle.geometry.steering import MeasuredSteering

MAX_VALUES = 100_000_000
MIN_DIRECTIONS = 8
MAX_DIRECTIONS = 20_000


def read_array(path: Path) -> Array:
    """Read the SOFA file at `path`. Requires h5py."""
    try:
        import h5py
    except ImportError:
        raise InputError("reading SOFA files needs h5py; install it with `pip install h5py`") from None
    try:
        with h5py.File(path, "r") as file:
            return Array(_read_steering(file, path.resolve()))
    except InputError:
        raise
    except (OSError, KeyError, ValueError, IndexError) as error:
        raise InputError(f"{path.name} is not a SOFA file of impulse responses ({error})") from None


def _read_steering(file: Any, path: Path) -> MeasuredSteering:
    direction_count, microphone_count, *other_sizes = file["Data.IR"].shape
    if len(other_sizes) > 1 and np.prod(other_sizes) != max(other_sizes):
        raise InputError(f"Data.IR has the dimensions {file['Data.IR'].shape}; keep a single emitter")
    check_microphone_count(microphone_count)
    if direction_count > MAX_DIRECTIONS or file["Data.IR"].size > MAX_VALUES:
        raise InputError(f"it has over {MAX_DIRECTIONS:,} directions or {MAX_VALUES:,} samples; trim it")
    responses = file["Data.IR"].astype(np.float32)[()].reshape(direction_count, microphone_count, -1)
    sample_rate = float(np.ravel(file["Data.SamplingRate"])[0])
    front = normalize(_read_points(file, "ListenerView", [1, 0, 0]))
    left = normalize(np.cross(_read_points(file, "ListenerUp", [0, 0, 1]), front))
    offsets = _read_points(file, "SourcePosition") - _read_points(file, "ListenerPosition", [0, 0, 0])
    local_offsets = np.stack(
        [(offsets * axis).sum(axis=1) for axis in (front, left, np.cross(front, left))], axis=1
    )
    directions = np.broadcast_to(normalize(local_offsets), (direction_count, 3))
    if not (
        np.isfinite(responses).all() and np.isfinite(directions).all() and responses.any() and sample_rate > 0
    ):
        raise InputError("its responses, positions or sampling rate are missing or not finite")
    farthest_first = np.argsort(
        -np.broadcast_to(np.linalg.norm(local_offsets, axis=1), direction_count), kind="stable"
    )
    unique_indices = np.unique(directions[farthest_first].round(4) + 0.0, axis=0, return_index=True)[1]
    selected = farthest_first[unique_indices]
    if len(selected) < MIN_DIRECTIONS:
        raise InputError(
            f"it needs responses from at least {MIN_DIRECTIONS} directions, and has {len(selected)}"
        )
    stored_delays = np.asarray(file.get("Data.Delay", 0.0))
    delays = stored_delays[..., 0] if stored_delays.ndim == 3 else stored_delays
    delays = np.broadcast_to(delays, (direction_count, microphone_count)) / sample_rate
    positions = np.broadcast_to(_read_points(file, "ReceiverPosition", [0, 0, 0]), (microphone_count, 3))
    return MeasuredSteering(
        positions, directions[selected], responses[selected], sample_rate, delays[selected], path
    )


def _read_points(file: Any, name: str, default: list[float] | None = None) -> FloatArray:
    """Read the variable `name` as Cartesian coordinates, shape (n, 3)."""
    if default is not None and name not in file:
        return np.array([default], dtype=float)
    values = np.asarray(file[name], dtype=float)
    values = values[..., 0] if values.ndim == 3 else np.atleast_2d(values)
    typed_variable = file["ListenerView"] if name == "ListenerUp" and "ListenerView" in file else file[name]
    if "spherical" in str(typed_variable.attrs.get("Type", "")).lower():
        return from_angles(values[:, 0], values[:, 1]) * values[:, 2:]
    return values
