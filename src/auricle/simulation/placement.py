"""Random placement: sampling of a room, and of the trajectories of the array and the sources."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.directions import from_angles, to_angles
from auricle.simulation.motion import Trajectory, rotate_to_local
from auricle.simulation.receivers import compute_microphone_offsets
from auricle.simulation.recipe import Recipe, RoomRecipe
from auricle.simulation.room import Room, compute_min_rt60_s

_ROOM_ATTEMPTS = 60
_POSITION_ATTEMPTS = 256
_PATH_ATTEMPTS = 40
_POINTS_PER_SECOND = 20


class SceneGeometry(NamedTuple):
    """A room, and the trajectories in it."""

    room: Room
    rt60_s: float
    array_trajectory: Trajectory
    sources: list[Trajectory]


def check_rooms(rooms: RoomRecipe, split: str) -> None:
    """Raise InputError if the `rooms` of `split` cannot have the recipe's RT60s."""
    for size in rooms.test_sizes_m if split == "test" and rooms.test_sizes_m else [rooms.smallest_m]:
        low, high = rooms.rt60_s
        # Only an RT60 of exactly 0 is anechoic, so a range cannot start at 0.
        Room.from_rt60(size, max(low, 1e-9) if high else 0)


def sample_geometry(
    recipe: Recipe, split: str, array: Array, duration_s: float, rng: np.random.Generator
) -> SceneGeometry:
    """Sample a room and trajectories by rejection.

    Args:
        recipe: The distributions.
        split: Selects the test rooms if it is "test".
        array: Determines the clearances.
        duration_s: Duration of the trajectories.
        rng: The random generator.

    Raises:
        InputError: No valid placement was found.
    """
    array_radius_m = float(np.linalg.norm(compute_microphone_offsets(array), axis=1).max())
    count = int(rng.integers(*recipe.sources.count, endpoint=True))
    count -= int(rng.binomial(count, recipe.sources.absent))
    rt60_s = rng.uniform(*recipe.room.rt60_s)
    for _ in range(_ROOM_ATTEMPTS):
        size = _sample_room_size(recipe.room, split, rt60_s, rng)
        array_trajectory = _sample_array_trajectory(recipe, size, array_radius_m, duration_s, rng)
        sources: list[Trajectory] = []
        while array_trajectory and len(sources) < count:
            if not (
                source := _sample_source_trajectory(
                    recipe, size, array_trajectory, sources, array_radius_m, duration_s, rng
                )
            ):
                break
            sources.append(source)
        if array_trajectory and len(sources) == count:
            return SceneGeometry(Room.from_rt60(size, rt60_s), rt60_s, array_trajectory, sources)
    raise InputError(
        "the sources or the array would be outside the room; make the room larger, or "
        "sources.distance_m, sources.apart_deg or room.wall_gap_m smaller"
    )


def to_array_frame(source: FloatArray, array_trajectory: Trajectory, progress: FloatArray) -> FloatArray:
    """Express room positions `source` (n, 3) in the array's frame at the time fractions `progress` (n,)."""
    return rotate_to_local(source - array_trajectory.position_at(progress), array_trajectory.yaw_at(progress))


def _sample_room_size(rooms: RoomRecipe, split: str, rt60_s: float, rng: np.random.Generator) -> FloatArray:
    if split == "test" and rooms.test_sizes_m:
        return np.array(rooms.test_sizes_m[rng.integers(len(rooms.test_sizes_m))])
    smallest = np.array(rooms.smallest_m)
    size = rng.uniform(smallest, rooms.largest_m)
    while 0 < rt60_s < compute_min_rt60_s(size):  # Shrink a room that is too large for the RT60.
        size = rng.uniform(smallest, size)
    return size


def _sample_array_trajectory(
    recipe: Recipe, size: FloatArray, array_radius_m: float, duration_s: float, rng: np.random.Generator
) -> Trajectory | None:
    array = recipe.array
    wall_distance_m = max(recipe.room.wall_gap_m, array_radius_m + 0.1)
    low = np.maximum(size * array.place_from, wall_distance_m)
    high = np.minimum(size * array.place_to, size - wall_distance_m)
    if (low > high).any():
        return None
    start = rng.uniform(low, high)
    yaw = rng.uniform(*array.yaw_deg)
    if rng.random() >= array.moving:
        return Trajectory(start, yaw)
    end = _move_towards(start, rng.uniform(low, high), rng.uniform(*array.speed_m_s) * duration_s)
    end[2] = start[2]
    return Trajectory([start, end], [yaw, yaw + rng.uniform(*array.turning_deg_s) * duration_s])


def _sample_source_trajectory(
    recipe: Recipe,
    size: FloatArray,
    array_trajectory: Trajectory,
    others: list[Trajectory],
    array_radius_m: float,
    duration_s: float,
    rng: np.random.Generator,
) -> Trajectory | None:
    """Sample a path between two valid positions, with sinusoidal sway. Return None on failure."""
    sources = recipe.sources
    wall_distance_m = recipe.room.wall_gap_m
    min_distance_m = max(sources.distance_m[0], 2 * array_radius_m + 0.05)
    center = array_trajectory.positions_m[0]
    yaw = array_trajectory.yaw_deg[0]
    lowest, highest = np.sin(np.radians(sources.elevation_deg))
    elevations = np.degrees(np.arcsin(rng.uniform(lowest, highest, _POSITION_ATTEMPTS)))
    directions = from_angles(yaw + rng.uniform(*sources.azimuth_deg, _POSITION_ATTEMPTS), elevations)
    positions = center + directions * rng.uniform(
        min_distance_m, max(sources.distance_m[1], min_distance_m), (_POSITION_ATTEMPTS, 1)
    )
    allowed = ((positions >= wall_distance_m) & (positions <= size - wall_distance_m)).all(axis=1)
    for other in others:
        allowed &= directions @ normalize(other.positions_m[0] - center) <= np.cos(
            np.radians(sources.apart_deg)
        )
    positions = positions[allowed]

    moving = rng.random() < sources.moving
    progress = np.linspace(0, 1, round(duration_s * _POINTS_PER_SECOND) + 2)
    for start, goal in zip(positions[:_PATH_ATTEMPTS], np.roll(positions, -1, axis=0)):
        path = np.tile(start, (len(progress), 1))
        if moving:
            end = _move_towards(start, goal, rng.uniform(*sources.speed_m_s) * duration_s)
            sway = np.sin(2 * np.pi * np.outer(progress, rng.uniform(0, 0.4 * duration_s, 3)))
            path += np.outer(progress, end - start) + sway * rng.uniform(*sources.sway_m, 3) * [1, 1, 0]
        local_path = to_array_frame(path, array_trajectory, progress)
        inside = ((path >= wall_distance_m) & (path <= size - wall_distance_m)).all()
        first, last = sources.azimuth_deg
        in_view = (
            not (moving and array_trajectory.is_still)
            or ((to_angles(local_path)[0] - first) % 360 <= last - first).all()
        )
        if (
            inside
            and np.linalg.norm(local_path, axis=1).min() >= min_distance_m - 1e-9
            and (in_view or first == last)
        ):
            facing = to_angles(center - start)[0] + rng.normal(0, 60)  # Talkers tend to face the array.
            return Trajectory(path if moving else start, facing)
    return None


def _move_towards(start: FloatArray, goal: FloatArray, max_distance_m: float) -> FloatArray:
    return start + (goal - start) * min(max_distance_m / (float(np.linalg.norm(goal - start)) + 1e-9), 1)
