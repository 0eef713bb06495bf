"""The fit between channel statistics and a geometry. Positions are in seconds of sound travel."""

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.calibration.statistics import FREQUENCIES_HZ, ChannelStatistics, TdoaEstimate
from auricle.geometry.array import Array, compute_pairwise_distances
from auricle.geometry.directions import build_fibonacci_sphere
from auricle.geometry.steering import RigidSphereSteering

NORMAL_SCALES = 0.8, 1.6  # Plausible range of delays, relative to free field.
_MAX_BODY_APERTURE_M = 0.4
_MAX_FREE_FIELD_SCALE = 1.2  # Applies to wider arrays, which are not on one solid body.
_MIN_BODY_MICROPHONES = 5  # With fewer, too many faults resemble a body.
# A drift needs this many estimates, within this error of a line, over this range of delays.
_MIN_DRIFT_ESTIMATES = 4
_MAX_DRIFT_ERROR_S = 1.5e-5
_MIN_DRIFT_RANGE_S = 1.5e-4
_DIRECTIONS = build_fibonacci_sphere(1500).T.astype(np.float32)
_NEAR_DISTANCES = 0.6, 1.3, 2.5  # In radii of the array.
_SPHERE_PATH_FACTOR = 1.25
_NEIGHBOR_DISTANCE_M = 0.18
_DELAY_UNCERTAINTY_S = 2e-5
# Candidate frequencies above which sensor noise dominates reverberation.
_CUTOFFS_HZ = np.inf, 3000, 1500, 750, 400
_ERROR_FLOOR = 0.003  # Keeps rounding errors from ranking geometries in an anechoic recording.
DISTANCES_S = np.geomspace(0.005, 3, 130) / 343


def compute_positions_s(array: Array) -> FloatArray:
    """Return the microphone positions over the speed of sound, shape (microphones, 3)."""
    path_factor = _SPHERE_PATH_FACTOR if isinstance(array.steering, RigidSphereSteering) else 1
    return array.positions * path_factor / array.speed_of_sound


def compute_neighbor_mask(array: Array) -> BoolArray:
    """Return the pairs that are coherent at low frequencies, shape (microphones, microphones)."""
    return (compute_pairwise_distances(array.positions) < _NEIGHBOR_DISTANCE_M) & ~np.eye(
        array.microphone_count, dtype=bool
    )


def compute_max_delay_s(array: Array) -> float:
    """Return the TDOA search limit in seconds: 2.5 times aperture / speed of sound, at least 2 ms."""
    return max(2.5 * array.aperture_m / array.speed_of_sound, 0.002)


def get_normal_scales(array: Array) -> tuple[float, float]:
    """Return the plausible range of the delays of `array`, relative to its model."""
    return (
        NORMAL_SCALES
        if array.aperture_m <= _MAX_BODY_APERTURE_M
        else (NORMAL_SCALES[0], _MAX_FREE_FIELD_SCALE)
    )


def exceeds_aperture(estimate: TdoaEstimate, positions: FloatArray, scale: float) -> bool:
    """Return whether the delays of `estimate` span more than `scale` times the aperture of `positions`."""
    return bool(
        np.ptp(estimate.delays_s) > scale * compute_pairwise_distances(positions).max() + _DELAY_UNCERTAINTY_S
    )


def estimate_clock_drift_ppm(tdoa_estimates: list[TdoaEstimate], positions: FloatArray) -> float | None:
    """Return the rate at which the delays grow linearly beyond what `positions` allow, or None."""
    if len(tdoa_estimates) < _MIN_DRIFT_ESTIMATES:
        return None
    if not exceeds_aperture(
        max(tdoa_estimates, key=lambda estimate: estimate.time_s), positions, NORMAL_SCALES[1]
    ):
        return None
    times_s = np.array([estimate.time_s for estimate in tdoa_estimates])
    delays_s = np.array([estimate.delays_s for estimate in tdoa_estimates])
    slopes, offsets = np.polyfit(times_s, delays_s, 1)
    errors_s = np.ptp(delays_s - times_s[:, None] * slopes - offsets, axis=1)
    is_drift = (
        np.median(errors_s) < _MAX_DRIFT_ERROR_S and np.ptp(slopes) * np.ptp(times_s) > _MIN_DRIFT_RANGE_S
    )
    return 1e6 * float(np.ptp(slopes)) if is_drift else None


def compute_tdoa_residuals(
    tdoa_estimates: list[TdoaEstimate],
    positions: FloatArray,
    scales: tuple[float, float],
    on_body: bool = False,
) -> FloatArray:
    """Compute the fraction of each TDOA vector that the best plane wave does not explain.

    Args:
        tdoa_estimates: One or more measurements.
        positions: In seconds, shape (microphones, 3).
        scales: Minimum and maximum factor on the modeled delays.
        on_body: Whether a wave that creeps around a solid body may explain the delays too.

    Returns:
        Relative residual norms, shape (estimates,).
    """
    measured = np.array([estimate.delays_s for estimate in tdoa_estimates])
    positions = positions - positions.mean(axis=0)
    size = max(
        min(scales[0], 0.7) * np.linalg.norm(positions, 2), 5 * _DELAY_UNCERTAINTY_S * np.sqrt(len(positions))
    )
    measured = (measured / size).astype(np.float32)
    waves = (positions / size).astype(np.float32) @ _DIRECTIONS
    if on_body and scales[1] > _MAX_FREE_FIELD_SCALE and len(positions) >= _MIN_BODY_MICROPHONES:
        radii = np.linalg.norm(positions / size, axis=1, keepdims=True).astype(np.float32) + 1e-9
        creeping = np.where(waves < 0, -radii * np.arcsin(np.minimum(np.abs(waves) / radii, 1)), waves)
        waves = np.hstack([waves, creeping.mean(axis=0) - creeping])  # An advance is a negative delay.
    if scales[1] <= _MAX_FREE_FIELD_SCALE:  # A talker can come close to a wide array.
        radius = np.linalg.norm(positions / size, axis=1).max()
        points = np.hstack([factor * radius * _DIRECTIONS for factor in _NEAR_DISTANCES])
        paths = np.linalg.norm(points - (positions / size)[..., None], axis=1)
        waves = np.hstack([waves, paths - paths.mean(axis=0)], dtype=np.float32)
    projections = measured @ waves
    squares = np.square(waves).sum(axis=0) + 1e-12
    scale = np.clip(projections / squares, *scales)
    residual = np.vecdot(measured, measured) + (scale * (scale * squares - 2 * projections)).min(axis=1)
    return np.sqrt(np.maximum(residual, 0) / np.maximum(np.vecdot(measured, measured), 1))


def compute_coherence_errors(statistics: ChannelStatistics) -> FloatArray:
    """Compute each pair's diffuse-field coherence error at every distance in `DISTANCES_S`.

    The dominant direct waves are projected out first.

    Returns:
        Shape (channels, channels, distances).
    """
    used = FREQUENCIES_HZ > 120
    channel_count = statistics.channel_count
    omega = 2 * np.pi * FREQUENCIES_HZ[used]
    coherence = statistics.coherence[used]
    # High frequencies contain more sensor noise than reverberation.
    weight = np.tile(1 / np.sqrt(omega / omega[0] + 4), 2)
    roll_off = 1 / (1 + np.square(omega / (2 * np.pi * np.array(_CUTOFFS_HZ)[:, None, None])))
    diffuse = (np.sinc(np.outer(DISTANCES_S, omega) / np.pi) * roll_off).reshape(-1, len(omega))
    diffuse = np.pad(diffuse, ((0, 0), (0, len(omega)))) * weight
    waves = [
        *_select_distinct_delays([estimate.delays_s for estimate in statistics.tdoa_estimates]),
        np.zeros(channel_count),
    ]
    errors = np.zeros((channel_count, channel_count, len(DISTANCES_S)))
    for first, second in zip(*np.triu_indices(channel_count, 1)):
        phases = np.outer([delays[second] - delays[first] for delays in waves], omega)
        basis, singular_values, _ = np.linalg.svd(
            (np.hstack([np.cos(phases), np.sin(phases)]) * weight).T, False
        )
        basis = basis[:, singular_values > 0.1 * singular_values[0]]
        observed = np.append(coherence[:, first, second].real, coherence[:, first, second].imag) * weight
        observed, templates = (delays - delays @ basis @ basis.T for delays in (observed, diffuse))
        gain = np.clip(templates @ observed / (np.vecdot(templates, templates) + 1e-9), 0, 1.1)
        residual = observed @ observed + gain * (
            gain * np.vecdot(templates, templates) - 2 * templates @ observed
        )
        errors[first, second] = residual.reshape(len(_CUTOFFS_HZ), -1).min(axis=0)
        errors[second, first] = errors[first, second]
    return errors / np.square(weight).sum() + _ERROR_FLOOR


def compute_mean_coherence_error(errors: FloatArray, positions: FloatArray) -> float:
    """Average `errors` (channels, channels, distances) at the pair distances of `positions`, in seconds."""
    first, second = np.triu_indices(len(positions), 1)
    distances_s = np.linalg.norm(positions[first] - positions[second], axis=1)
    return float(
        errors[first, second, np.searchsorted(DISTANCES_S, distances_s).clip(max=len(DISTANCES_S) - 1)].mean()
    )


def _select_distinct_delays(waves: list[FloatArray]) -> list[FloatArray]:
    selected: list[FloatArray] = []
    for wave in waves:
        if all(np.abs(wave - other).max() > 2 * _DELAY_UNCERTAINTY_S for other in selected):
            selected.append(wave)
    return selected[:2]
