"""The online geometry check of `locate` and `listen`."""

import logging
from collections import deque

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.calibration.fit import (
    compute_max_delay_s,
    compute_positions_s,
    compute_tdoa_residuals,
    estimate_clock_drift_ppm,
    exceeds_aperture,
    get_normal_scales,
)
from auricle.calibration.statistics import SEGMENT_FRAMES, ChannelStatistics, TdoaEstimate
from auricle.diagnostics.ambisonics import ConventionEstimator
from auricle.diagnostics.geometry import GeometryCorrector
from auricle.dsp.timebase import FRAME_SAMPLES, FRAMES_PER_SECOND
from auricle.geometry.array import Array
from auricle.geometry.steering import OpenSteering, RigidSphereSteering
from auricle.methods.protocol import MAX_PLANE_WAVE_APERTURE_M

_logger = logging.getLogger(__name__)

_SEGMENT_SAMPLES = SEGMENT_FRAMES * FRAME_SAMPLES
_MAX_CHANNELS = 8  # Larger arrays are subsampled.
_CENTIMETER_SCALE = 0.016  # With the detour around a body.
_MAX_RESIDUAL = 0.25
_CLEAR_AGREEMENT = 0.3  # Reverberation can approach this value, so weaker estimates count half.
_DRY_AGREEMENT = 0.9
_MIN_OBSERVATIONS = 2
_MIN_LATE_OBSERVATIONS = 4  # Against a geometry that was confirmed before.
# While nothing is in doubt, one segment in each interval is analyzed. It doubles after the early segments.
_SAMPLING_INTERVAL = 5
_EARLY_SEGMENTS = 40
_DRIFT_HISTORY = 12
_MIN_DIRECTIONAL_FRACTION = 0.4
# A line's spacing is estimated at these segment counts, and reported outside this range of scales.
_SPACING_CHECKPOINTS = 4, 9, 20
_ACCEPTED_SPACING = 0.62, 2.2


class GeometryMonitor:
    """Tests whether the signal fits the array, and keeps sampling it once it does.

    Attributes:
        geometry_mismatch: What does not fit at present. Later sound can clear it.
        was_confirmed: Whether the signal has fitted before, so that a mismatch is a new fault.
    """

    def __init__(self, array: Array) -> None:
        microphone_count = array.microphone_count
        self._is_testable = isinstance(array.steering, OpenSteering | RigidSphereSteering)
        self._convention = ConventionEstimator(array)
        used_count = min(microphone_count, _MAX_CHANNELS)
        self._used = (
            np.linspace(0, microphone_count - 1, used_count).round().astype(int)
            if self._is_testable
            else np.arange(used_count)
        )
        self._array = array
        self._positions = compute_positions_s(array)[self._used]
        self._statistics = ChannelStatistics(used_count, compute_max_delay_s(array))
        self._history: deque[TdoaEstimate] = deque(maxlen=_DRIFT_HISTORY)
        self._segment = np.zeros((used_count, _SEGMENT_SAMPLES), np.float32)
        self._sample_count = 0
        self._doubt_count = _EARLY_SEGMENTS  # Segments that are still to be analyzed without sampling.
        self._estimate_count = 0
        self._is_confirmed = False
        self._spacing_mismatch: str | None = None
        self._drift_mismatch: str | None = None
        self.geometry_mismatch: str | None = None
        self.was_confirmed = False

    @property
    def has_directional_sound(self) -> bool:
        """Whether the analyzed segments have held a clear wave far more often than noise does by chance."""
        return (
            self.was_confirmed
            and self._estimate_count > _MIN_DIRECTIONAL_FRACTION * self._statistics.segment_count
        )

    def update(self, samples: FloatArray) -> None:
        """Consume `samples` (microphones, samples) at 16 kHz, and update `geometry_mismatch`."""
        while samples.size:
            segment_index, offset = divmod(self._sample_count, _SEGMENT_SAMPLES)
            part = samples[:, : _SEGMENT_SAMPLES - offset]
            samples = samples[:, part.shape[1] :]
            self._sample_count += part.shape[1]
            interval = _SAMPLING_INTERVAL * (1 if segment_index < _EARLY_SEGMENTS else 2)
            if self._doubt_count or not segment_index % interval:
                self._segment[:, offset : offset + part.shape[1]] = part[self._used]
                if offset + part.shape[1] == _SEGMENT_SAMPLES:
                    self._analyze_segment(segment_index * SEGMENT_FRAMES / FRAMES_PER_SECOND)

    def _analyze_segment(self, time_s: float) -> None:
        self._doubt_count = max(self._doubt_count - int(self._segment.any()), 0)
        if not self._is_testable:
            self._convention.add(self._segment)
            self.geometry_mismatch = self._convention.find_mismatch()
            return
        if not self._segment[:, -FRAME_SAMPLES:].any(axis=1).all():  # A dropout is no fault of the geometry.
            return
        estimate = self._statistics.add(self._segment, time_s)
        if self._array.aperture_m > MAX_PLANE_WAVE_APERTURE_M:
            self._test_unit()
            return
        if estimate:
            self._estimate_count += 1
            self._history.append(estimate)
            if self._is_confirmed and self._compute_residuals([estimate])[0] > _MAX_RESIDUAL:
                self._is_confirmed = False
                self._statistics.tdoa_estimates = [estimate]
                self._doubt_count = _EARLY_SEGMENTS
            self._test_drift(estimate)
        is_spacing_pending = self._test_spacing()
        delay_mismatch = None if self._is_confirmed else self._test_delays()
        self.geometry_mismatch = self._drift_mismatch or self._spacing_mismatch or delay_mismatch
        if self._is_confirmed and not is_spacing_pending:
            self.was_confirmed |= not self._spacing_mismatch
            self._doubt_count = min(self._doubt_count, _SAMPLING_INTERVAL * self._is_near_limit)

    @property
    def _is_near_limit(self) -> bool:
        """Whether the latest delays are growing beyond the aperture, as they do with a drifting clock."""
        *earlier, latest = self._history
        return exceeds_aperture(latest, self._positions, 1.1) and not exceeds_aperture(
            earlier[0], self._positions, 1.1
        )

    def _test_delays(self) -> str | None:
        if not (estimates := self._statistics.tdoa_estimates):
            return None
        residuals = self._compute_residuals(estimates)
        _logger.debug("TDOA residuals after %d segments: %s", self._statistics.segment_count, residuals)
        weights = [0.5 if estimate.agreement < _CLEAR_AGREEMENT else 1 for estimate in estimates]
        consistent_count = (residuals <= _MAX_RESIDUAL).sum()
        inconsistent_count = (residuals > _MAX_RESIDUAL) @ np.array(weights)
        self._is_confirmed = bool(consistent_count >= _MIN_OBSERVATIONS + 2 * inconsistent_count)
        min_count = _MIN_LATE_OBSERVATIONS if self.was_confirmed else _MIN_OBSERVATIONS
        if inconsistent_count >= min_count and inconsistent_count > 2 * consistent_count:
            return (
                "the delays between the channels do not fit the array's geometry, or they are not "
                "synchronized"
            )
        return None

    def _test_unit(self) -> None:
        """Test whether a very wide array, whose delays exceed a segment's windows, is really a small one."""
        estimates = self._statistics.tdoa_estimates
        is_small = len(estimates) >= _MIN_OBSERVATIONS and not any(
            exceeds_aperture(estimate, self._positions, _CENTIMETER_SCALE) for estimate in estimates
        )
        message = (
            f"the delays are far too short for {self._array.aperture_m:.3g} m, as if the unit were cm or mm"
        )
        self.geometry_mismatch = message if is_small else None

    def _test_drift(self, estimate: TdoaEstimate) -> None:
        if self._drift_mismatch:
            return
        if drift_ppm := estimate_clock_drift_ppm(list(self._history), self._positions):
            self._drift_mismatch = (
                f"the channels are not synchronized: their clocks drift by {drift_ppm:.0f} ppm"
            )
        elif len(self._history) > 1 and self._is_near_limit:
            self._doubt_count = max(self._doubt_count, _SAMPLING_INTERVAL)

    def _test_spacing(self) -> bool:
        """Test a line's spacing, which its delays cannot show. Return whether the result is still open."""
        segment_count = self._statistics.segment_count
        if (
            self._array.coverage.kind != "line"
            or len(self._used) < 3
            or segment_count > _SPACING_CHECKPOINTS[-1]
        ):
            return False
        # The estimate needs the reverberation of a source.
        agreements = [estimate.agreement for estimate in self._statistics.tdoa_estimates]
        if (
            segment_count in _SPACING_CHECKPOINTS
            and len(agreements) >= _MIN_OBSERVATIONS
            and max(agreements) < _DRY_AGREEMENT
        ):
            scale = GeometryCorrector(self._array.subset(self._used), self._statistics).estimate_scale()
            is_accepted = _ACCEPTED_SPACING[0] <= scale <= _ACCEPTED_SPACING[1]
            self._spacing_mismatch = (
                None if is_accepted else f"the spacing seems to be {scale:.2g} times the stated one"
            )
        return segment_count < _SPACING_CHECKPOINTS[-1 if self._spacing_mismatch else 1]

    def _compute_residuals(self, estimates: list[TdoaEstimate]) -> FloatArray:
        return compute_tdoa_residuals(
            estimates, self._positions, get_normal_scales(self._array), on_body=True
        )
