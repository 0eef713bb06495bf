"""Detection of geometry faults: channel order, scale and heading."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.calibration.fit import (
    NORMAL_SCALES,
    compute_coherence_errors,
    compute_mean_coherence_error,
    compute_positions_s,
    compute_tdoa_residuals,
    estimate_clock_drift_ppm,
    get_normal_scales,
)
from auricle.calibration.statistics import ChannelStatistics
from auricle.diagnostics.findings import Finding, format_channel_subject, format_remedy
from auricle.errors import InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.directions import build_rotation_matrix, from_angles, to_angles, wrap_deg

_MIN_TDOA_ESTIMATES = 2
_SCALES = 2 ** np.arange(-3.5, 3.51, 0.1)
_MIN_COST_REDUCTION = 0.6
_MIN_ERROR_RATIO = 1.15  # Between the coherence errors at two scales.
_ACCEPTED_SCALES = 0.72, 1.8  # NORMAL_SCALES plus a margin for estimation error.
_MAX_BODY_COHERENCE_SCALE = 2.2  # Shadowing by a body can inflate the apparent spacing up to this factor.
_MAX_RESIDUAL = 0.25
_MAX_POSITION_ERROR_M = 0.015
_HEADING_TOLERANCE_DEG = 20.0


class GeometryCorrector:
    """Corrects the geometry of `array` in steps, each of which yields its findings.

    Args:
        array: An open or rigid-sphere array with valid channels.
        statistics: Measured on the array's channels, in microphone order.
    """

    def __init__(self, array: Array, statistics: ChannelStatistics) -> None:
        self.array = array
        self._tdoa_estimates = (
            statistics.tdoa_estimates if len(statistics.tdoa_estimates) >= _MIN_TDOA_ESTIMATES else []
        )
        self._errors = compute_coherence_errors(statistics)
        self._channels = array.channel_indices + 1
        # The microphone of each measured channel.
        self._microphone_indices = np.arange(array.microphone_count)

    def correct_order(self) -> Iterator[Finding]:
        """Greedily apply the channel swap or shift that reduces the cost most, while one clearly does."""
        microphone_count = len(self._microphone_indices)
        positions = compute_positions_s(self.array)
        scale = self._estimate_coherence_scale(positions)[0]
        shifts = [
            np.roll(np.arange(microphone_count)[::direction], shift)
            for direction in (1, -1)
            for shift in range(microphone_count)
        ][1:]
        swaps = [_build_swap(microphone_count, pair) for pair in combinations(range(microphone_count), 2)]
        alternatives: list[IntArray] = []  # Permutations with a nearly equal cost.
        for _ in range(microphone_count // 2):
            permutations = [self._microphone_indices[permutation] for permutation in (*swaps, *shifts)]
            costs = np.array(
                [self._compute_cost(positions[permutation], scale) for permutation in permutations]
            )
            # Breaks ties between mirror images in favor of the simpler one.
            costs += np.linspace(0, 0.05, len(costs))
            if (
                min(costs)
                > self._compute_cost(positions[self._microphone_indices], scale) - _MIN_COST_REDUCTION
            ):
                break
            best, *alternatives = (
                permutations[index] for index in np.argsort(costs)[:3] if costs[index] < min(costs) + 0.1
            )
            self._microphone_indices = best
        order = tuple(self._channels[np.argsort(self._microphone_indices)].tolist())
        if moved := tuple(
            sorted(self._channels[self._microphone_indices != np.arange(microphone_count)].tolist())
        ):
            self.array = replace(self.array, channels=order)
            shifted = any(
                np.array_equal(self._microphone_indices, permutation)
                for permutation in shifts[: microphone_count - 1]
            )
            fault = "swapped" if len(moved) == 2 else "rotated" if shifted else "swapped or rotated"
            message = (
                f"{format_channel_subject(moved)} {fault}; rewire them, or {format_remedy('channels', order)}"
            )
            alternative_channels = [
                self._channels[permutation != np.arange(microphone_count)] for permutation in alternatives
            ]
            for channels in (
                channels
                for channels in alternative_channels
                if len(channels) == 2 and set(channels) != set(moved)
            ):
                message += (
                    f"; a swap of {format_list(sorted(channels))} fits equally well, which --known-azimuth "
                    "resolves"
                )
            yield Finding("order", moved, message)

    def correct_scale(self) -> Iterator[Finding]:
        """Rescale the array if the measured delays are outside the accepted range."""
        scale = self.estimate_scale()
        size_cm = 100 * self.array.aperture_m
        if (
            _ACCEPTED_SCALES[0]
            <= scale
            <= _ACCEPTED_SCALES[1] * get_normal_scales(self.array)[1] / NORMAL_SCALES[1]
        ):
            if abs(np.log(scale)) > np.log(1.22):
                message = (
                    f"the delays are about {scale:.1f} times those in free air; from {NORMAL_SCALES[0]} to "
                    f"{NORMAL_SCALES[1]} is normal on a solid body"
                )
                yield Finding("scale", (), message, is_fault=False)
            return
        fault = "spacing" if self.array.coverage.kind == "line" else "scale"
        qualifier = "at least" if scale > 1 and self.array.coverage.kind != "sphere" else "about"
        message = (
            f"the {fault} is wrong: the delays are {qualifier} {scale:.2g} times those expected, as if the "
            f"array were {scale * size_cm:.0f} cm across and not {size_cm:.0f}; measure it, and check the "
            "unit, radius against diameter, and the sample rate"
        )
        if scale > 1:
            message += "; recorders that are not synchronized have the same effect"
        yield Finding("scale", (), message)
        with suppress(InputError):  # The corrected size may be out of range.
            self.array = self.array.rescale(scale)

    def report_residual(self) -> Iterator[Finding]:
        """Report a mismatch that no correction explains, or a lack of evidence."""
        if not self._tdoa_estimates:
            message = "too little clear sound to test the delays; record speech or claps from several sides"
            yield Finding("sound", (), message, is_fault=False)
        elif (
            np.median(
                compute_tdoa_residuals(self._tdoa_estimates, self._positions, _ACCEPTED_SCALES, on_body=True)
            )
            > _MAX_RESIDUAL
        ):
            message = (
                "the delays do not fit the geometry, and no order or scale explains them; check that this "
                "is the right array, and that its channels are synchronized and not processed"
            )
            yield Finding("geometry", (), message)
        elif (error_m := self._estimate_position_error_m()) > _MAX_POSITION_ERROR_M:
            message = (
                f"the paths differ by {100 * error_m:.1f} cm from those of a plane wave; measure the "
                "positions again, unless the sources were near"
            )
            yield Finding("geometry", (), message, is_fault=False)

    def report_drift(self) -> Iterator[Finding]:
        """Report sample clocks that drift apart."""
        if drift_ppm := estimate_clock_drift_ppm(self._tdoa_estimates, self._positions):
            message = (
                f"the channels are not synchronized: their clocks drift by {drift_ppm:.0f} ppm; record them "
                "with one device, or share a word clock"
            )
            yield Finding("synchronization", (), message)

    def _estimate_position_error_m(self) -> float:
        """Return the RMS path difference that no plane wave explains, or 0 without enough microphones."""
        design = np.column_stack([self._positions, np.ones(len(self._positions))])
        delays_s = np.array([estimate.delays_s for estimate in self._tdoa_estimates]).T
        solution, _, rank, _ = np.linalg.lstsq(design, delays_s, rcond=1e-6)
        if (redundancy := len(design) - rank) < 2:
            return 0
        errors_s = np.linalg.norm(delays_s - design @ solution, axis=0) / np.sqrt(redundancy)
        return float(np.percentile(errors_s, 25)) * self.array.speed_of_sound

    @property
    def _positions(self) -> FloatArray:
        return compute_positions_s(self.array)[self._microphone_indices]

    def _compute_cost(self, positions: FloatArray, scale: float) -> float:
        """Return the mismatch of `positions`, as independent of their scale as possible."""
        cost = 2 * np.log(
            min(compute_mean_coherence_error(self._errors, factor * positions) for factor in (1, scale))
        )
        if self._tdoa_estimates:
            residuals = np.minimum(compute_tdoa_residuals(self._tdoa_estimates, positions, (0.3, 4)), 1)
            cost += np.log(np.mean(residuals**2) + 0.003) / 2
        return float(cost)

    def _estimate_coherence_scale(self, positions: FloatArray) -> tuple[float, bool]:
        """Return the scale that fits the coherence best, and whether it is clearly better than 1."""
        errors = [compute_mean_coherence_error(self._errors, scale * positions) for scale in _SCALES]
        is_clear = compute_mean_coherence_error(self._errors, positions) > _MIN_ERROR_RATIO * min(errors)
        return float(_SCALES[np.argmin(errors)]), is_clear

    def estimate_scale(self) -> float:
        """Estimate the scale. TDOAs determine it for a 3-D array, and only bound it from below otherwise."""
        positions = self._positions
        scale, is_clear = self._estimate_coherence_scale(positions)
        scale = scale if is_clear else 1
        if self.array.coverage.kind != "line" and scale < _MAX_BODY_COHERENCE_SCALE:
            scale = min(scale, NORMAL_SCALES[1])
        if not self._tdoa_estimates:
            return scale
        residuals = np.array(
            [
                np.median(compute_tdoa_residuals(self._tdoa_estimates, positions, (factor, factor)))
                for factor in _SCALES
            ]
        )
        if residuals.min() > _MAX_RESIDUAL:
            return 1
        plausible_scales = _SCALES[residuals < residuals.min() + 0.04]
        largest = plausible_scales[-1] if self.array.coverage.kind == "sphere" else np.inf
        return float(np.clip(scale, plausible_scales[0], largest))


def correct_heading(array: Array, estimated: FloatArray, known_azimuth_deg: float) -> tuple[Array, Finding]:
    """Correct the array's orientation from one source at a known azimuth.

    Args:
        array: The array to correct.
        estimated: The source's estimated unit vector, shape (3,).
        known_azimuth_deg: Its true azimuth.

    Returns:
        The corrected array and the finding.
    """

    def compute_error_deg(direction: FloatArray) -> float:
        true = from_angles(known_azimuth_deg, to_angles(direction)[1])
        return float(
            wrap_deg(array.coverage.compute_angles(true)[0] - array.coverage.compute_angles(direction)[0])
        )

    estimated_deg = float(to_angles(estimated)[0])
    offset_deg = compute_error_deg(estimated)
    observation = f"the source is found at {estimated_deg:.0f} degrees"
    if abs(offset_deg) <= _HEADING_TOLERANCE_DEG:
        return array, Finding("heading", (), f"{observation}, as it should be", is_fault=False)
    observation += f" and not at {known_azimuth_deg:g}"
    for transform, order in _find_symmetries(array):
        if abs(compute_error_deg(transform @ estimated)) <= _HEADING_TOLERANCE_DEG * 0.6:
            is_mirror = np.linalg.det(transform) < 0 or array.coverage.kind == "line"
            message = (
                f"{observation}, so the channels are {'in reverse order' if is_mirror else 'rotated'}; "
                f"{format_remedy('channels', order)}, and confirm that with a source at another azimuth"
            )
            return replace(array, channels=order), Finding("order", tuple(sorted(order)), message)
    yaw, pitch, roll = array.rotation_deg
    rotation = float(wrap_deg(np.round(yaw + offset_deg))), pitch, roll
    message = f"{observation}, so the array is rotated; {format_remedy('rotation_deg', rotation)}"
    return replace(array, rotation_deg=rotation), Finding("heading", (), message)


def _find_symmetries(array: Array) -> Iterator[tuple[FloatArray, tuple[int, ...]]]:
    """Yield the rotations, then the reflections, that permute the microphones, with the new channel order."""
    positions = array.positions - array.positions.mean(axis=0)
    if not positions[:, :2].any():
        return
    outermost = np.linalg.norm(positions[:, :2], axis=1).argmax()
    for mirror in (np.eye(3), np.diag([1.0, -1, 1])):
        for azimuth in to_angles(positions)[0]:
            transform = build_rotation_matrix(azimuth - to_angles(mirror @ positions[outermost])[0]) @ mirror
            distances = np.linalg.norm((positions @ transform.T)[:, None] - positions, axis=2)
            if distances.min(axis=1).max() < 0.04 * array.aperture_m:
                yield transform, tuple((array.channel_indices[distances.argmin(axis=0)] + 1).tolist())


def _build_swap(microphone_count: int, pair: tuple[int, int]) -> IntArray:
    order = np.arange(microphone_count)
    order[list(pair)] = pair[::-1]
    return order
