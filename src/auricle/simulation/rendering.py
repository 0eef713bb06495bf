"""Rendering of one source in a room."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.loading import ArraySpec, load_array
from auricle.geometry.steering import OpenSteering, RigidSphereSteering
from auricle.simulation.convolution import convolve_and_sum, convolve_time_varying
from auricle.simulation.kernels import LEAD, apply_variable_delay
from auricle.simulation.motion import Trajectory, rotate_to_local
from auricle.simulation.receivers import (
    compute_arrival_spectra,
    compute_band_weights,
    compute_filter_length,
    compute_microphone_offsets,
)
from auricle.simulation.reflections import Acoustics, Reflections
from auricle.simulation.room import Room

_FAST_ACOUSTICS = Acoustics()
_DELAY_STEP = 64  # Samples between exact evaluations of the direct path's length.
_STEERING_HOP = 512  # Samples between updates of its direction, for an array that is not open.
_REFLECTION_HOP = 2048  # Samples between updates of the image sources.
_TAIL_CYCLE_M = 0.8  # Travel distance over which the blend of the two tails completes a cycle.
_CLEARANCE_M = 0.01
_REFERENCE_S = 0.05


class Rendering(NamedTuple):
    """The signals of one source. At 1 m, an open microphone receives the direct path with unit gain.

    Attributes:
        direct: The direct path, shape (samples, microphones).
        total: The direct path plus reflections, shape (samples, microphones).
    """

    direct: FloatArray
    total: FloatArray


def impulse_response(
    room: Room,
    array: ArraySpec,
    centre: Trajectory | ArrayLike,
    source: Trajectory | ArrayLike,
    acoustics: Acoustics = _FAST_ACOUSTICS,
    rng: np.random.Generator | None = None,
) -> FloatArray:
    """Compute a room impulse response at 16 kHz. Sample 0 is the time of emission.

    Args:
        room: The room.
        array: Anything that `auricle.load_array` accepts.
        centre: The array's position in meters, shape (3,), or a constant `Trajectory` to set its yaw.
        source: The source's position, likewise.
        acoustics: The propagation model.
        rng: Samples the fast mode's tail. The default has a fixed seed.

    Returns:
        Shape (samples, microphones).

    Raises:
        InputError: A position moves, is outside the room, or is too close to the array.
    """
    geometry, array_trajectory, source_trajectory, max_distance_m = _resolve_placement(
        room, array, centre, source
    )
    if not (array_trajectory.is_still and source_trajectory.is_still):
        raise InputError("impulse_response requires a static source and centre; use `render` for motion")
    reflections = Reflections(room, geometry, acoustics, max_distance_m, None)
    return _compute_static_response(reflections, array_trajectory, source_trajectory, rng, direct=True)[
        :, LEAD:
    ].T


def render(
    sound: ArrayLike,
    room: Room,
    array: ArraySpec,
    centre: Trajectory | ArrayLike,
    source: Trajectory | ArrayLike,
    acoustics: Acoustics = _FAST_ACOUSTICS,
    rng: np.random.Generator | None = None,
) -> Rendering:
    """Render a sound at the microphones. Both the source and the array may move and rotate.

    Args:
        sound: Shape (samples,), at 16 kHz.
        room: The room.
        array: Anything that `auricle.load_array` accepts.
        centre: The array's position in meters, shape (3,), or its `Trajectory`.
        source: The source's position, likewise.
        acoustics: The propagation model.
        rng: Samples the fast mode's tail. The default has a fixed seed.

    Returns:
        Signals with the length of `sound`.

    Raises:
        InputError: The sound is invalid, or a position is outside the room or too close to the array.
    """
    return render_paths(sound, room, array, centre, source, acoustics, rng, has_reference=False)


def render_paths(
    sound: ArrayLike,
    room: Room,
    array: ArraySpec,
    centre: Trajectory | ArrayLike,
    source: Trajectory | ArrayLike,
    acoustics: Acoustics,
    rng: np.random.Generator | None,
    has_reference: bool,
) -> Rendering:
    """Like `render`. With `has_reference`, `total` has a further channel, the target of separation.

    It is the direct path and the next 50 ms at the first microphone.
    """
    signal = np.ascontiguousarray(sound, np.float32)
    if signal.ndim != 1 or not signal.size or not np.isfinite(signal).all():
        raise InputError(f"sound must be finite, with shape (samples,), got shape {signal.shape}")
    geometry, array_trajectory, source_trajectory, max_distance_m = _resolve_placement(
        room, array, centre, source
    )
    reflections = Reflections(room, geometry, acoustics, max_distance_m, len(signal) + LEAD)
    direct = _render_direct_path(signal, geometry, array_trajectory, source_trajectory, reflections)
    total = np.vstack([direct, direct[: int(has_reference)]])
    if not reflections.has_reflections:
        return Rendering(direct.T, total.T)

    def append_reference(responses: FloatArray, fraction: float) -> FloatArray:
        progress = np.array([fraction])
        distance_m = np.linalg.norm(
            source_trajectory.position_at(progress) - array_trajectory.position_at(progress)
        )
        end = LEAD + (distance_m / geometry.speed_of_sound + _REFERENCE_S) * SAMPLE_RATE
        early = responses[..., :1, :] * (np.arange(responses.shape[-1]) < end)
        return np.concatenate([responses, early], axis=-2)

    extend = append_reference if has_reference else lambda responses, fraction: responses
    if array_trajectory.is_still and source_trajectory.is_still:
        response = _compute_static_response(
            reflections, array_trajectory, source_trajectory, rng, direct=False
        )
        return Rendering(
            direct.T, (total + convolve_and_sum(signal[None], extend(response, 0)[None], LEAD)).T
        )

    def get_response(fraction: float) -> FloatArray:
        return extend(
            _compute_images_at(fraction, reflections, array_trajectory, source_trajectory, False), fraction
        )

    reflected = convolve_time_varying(signal, get_response, _REFLECTION_HOP, LEAD)
    if reflections.has_tail:
        rng = rng or np.random.default_rng(0)
        tails = np.stack([reflections.sample_tail(rng), reflections.sample_tail(rng)])
        weights = _compute_tail_weights(len(signal), geometry, array_trajectory, source_trajectory)
        reflected += convolve_and_sum(signal * weights, extend(tails, 0.5), LEAD)
    return Rendering(direct.T, (total + reflected).T)


def _resolve_placement(
    room: Room, array: ArraySpec, centre: Trajectory | ArrayLike, source: Trajectory | ArrayLike
) -> tuple[Array, Trajectory, Trajectory, float]:
    """Validate the placement. Return the array, both trajectories and their maximum distance."""
    geometry = load_array(array)
    array_trajectory, source_trajectory = (
        placement if isinstance(placement, Trajectory) else Trajectory(placement)
        for placement in (centre, source)
    )
    room.check_inside("the source", source_trajectory.positions_m)
    room.check_inside("the array", array_trajectory.positions_m)
    progress = np.linspace(0, 1, 1 if array_trajectory.is_still and source_trajectory.is_still else 129)
    microphones = _compute_microphone_positions(progress, geometry, array_trajectory)
    room.check_inside("a microphone", microphones)
    source_positions = source_trajectory.position_at(progress)
    distances = np.linalg.norm(source_positions - array_trajectory.position_at(progress), axis=1)
    body_m = geometry.steering.radius_m if isinstance(geometry.steering, RigidSphereSteering) else 0
    min_distance_m = np.linalg.norm(source_positions - microphones, axis=2).min()
    for distance_m, limit_m in ((min_distance_m, _CLEARANCE_M), (distances.min(), 2 * body_m)):
        if distance_m < limit_m:
            raise InputError(
                f"source is {distance_m:.3f} m from the array; increase the distance to {limit_m:.3f} m"
            )
    return geometry, array_trajectory, source_trajectory, float(distances.max())


def _compute_microphone_positions(
    progress: FloatArray, array: Array, array_trajectory: Trajectory
) -> FloatArray:
    """Return room coordinates, shape (microphones, times, 3)."""
    offsets = compute_microphone_offsets(array)
    yaws = np.tile(-array_trajectory.yaw_at(progress), len(offsets))
    rotated = rotate_to_local(np.repeat(offsets, len(progress), axis=0), yaws)
    return array_trajectory.position_at(progress) + rotated.reshape(len(offsets), -1, 3)


def _compute_images_at(
    fraction: float,
    reflections: Reflections,
    array_trajectory: Trajectory,
    source_trajectory: Trajectory,
    direct: bool,
) -> FloatArray:
    progress = np.array([fraction])
    source = source_trajectory.position_at(progress)[0]
    centre = array_trajectory.position_at(progress)[0]
    return reflections.compute_image_response(
        source, source_trajectory.yaw_at(progress)[0], centre, array_trajectory.yaw_at(progress)[0], direct
    )


def _compute_static_response(
    reflections: Reflections,
    array_trajectory: Trajectory,
    source_trajectory: Trajectory,
    rng: np.random.Generator | None,
    direct: bool,
) -> FloatArray:
    early = _compute_images_at(0, reflections, array_trajectory, source_trajectory, direct)
    if not reflections.has_tail:
        return early
    response = reflections.sample_tail(rng or np.random.default_rng(0))
    response[:, : early.shape[1]] += early
    return response


def _render_direct_path(
    signal: FloatArray,
    array: Array,
    array_trajectory: Trajectory,
    source_trajectory: Trajectory,
    reflections: Reflections,
) -> FloatArray:
    """Return the direct path (microphones, samples), with a delay that is updated every sample."""
    samples_per_m = SAMPLE_RATE / array.speed_of_sound
    size = compute_filter_length(array)
    sample_count = len(signal)
    lead = size // 4  # Bound on how much earlier a microphone receives a wave than the center.
    progress = np.arange((sample_count + lead) // _DELAY_STEP + 2) * _DELAY_STEP / sample_count
    centers = array_trajectory.position_at(progress)
    source_positions = source_trajectory.position_at(progress)
    for _ in range(2):  # Fixed-point iteration for the source's position at emission time.
        source_positions = source_trajectory.position_at(
            progress - np.linalg.norm(source_positions - centers, axis=1) * samples_per_m / len(signal)
        )
    if len(reflections.bands_hz) > 1:
        gains = reflections.compute_directivity_gains(
            centers - source_positions, source_trajectory.yaw_at(progress)
        )
        signal = _apply_band_gains(signal, reflections.bands_hz, progress, gains)
    if isinstance(array.steering, OpenSteering):
        distances = np.linalg.norm(
            source_positions - _compute_microphone_positions(progress, array, array_trajectory), axis=2
        )
        return apply_variable_delay(signal, distances, _DELAY_STEP, samples_per_m)

    distances = np.linalg.norm(source_positions - centers, axis=1)[None]
    center_signal = apply_variable_delay(np.pad(signal, (0, lead)), distances, _DELAY_STEP, samples_per_m)
    offsets = rotate_to_local(source_positions - centers, array_trajectory.yaw_at(progress))

    def get_response(fraction: float) -> FloatArray:
        offset = offsets[round(fraction * (sample_count + lead) / _DELAY_STEP)][None]
        spectra = compute_arrival_spectra(array, offset, np.array([lead]), np.ones((1, 1), np.float32))
        return fft.irfft(spectra.T, size)

    if not np.ptp(offsets, axis=0).any():
        return convolve_and_sum(center_signal, get_response(0)[None], lead)[:, :sample_count]
    return convolve_time_varying(center_signal[0], get_response, _STEERING_HOP, lead)[:, :sample_count]


def _apply_band_gains(
    sound: FloatArray, bands_hz: tuple[float, ...], progress: FloatArray, gains: FloatArray
) -> FloatArray:
    """Apply `gains` (times, bands), which are given at the fractions `progress` of the duration."""
    size = fft.next_fast_len(len(sound) + 512, real=True)
    bands = fft.irfft(fft.rfft(sound, size) * compute_band_weights(bands_hz, size), size)[:, : len(sound)]
    sample_progress = np.arange(len(sound)) / len(sound)
    for band, gain in zip(bands, gains.T):
        band *= np.interp(sample_progress, progress, gain)
    return bands.sum(axis=0)


def _compute_tail_weights(
    sample_count: int, array: Array, array_trajectory: Trajectory, source_trajectory: Trajectory
) -> FloatArray:
    """Return gains (2, samples) that blend two tails at constant power, by the distance traveled."""
    progress = np.linspace(0, 1, 65)
    paths = (
        source_trajectory.position_at(progress),
        _compute_microphone_positions(progress, array, array_trajectory)[0],
    )
    steps = sum(np.linalg.norm(np.diff(path, axis=0, prepend=path[:1]), axis=1) for path in paths)
    travel_m = np.interp(np.arange(sample_count) / sample_count, progress, np.cumsum(steps))
    angle = (2 * np.pi / _TAIL_CYCLE_M * travel_m).astype(np.float32)
    return np.stack([np.cos(angle), np.sin(angle)])
