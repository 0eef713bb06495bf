"""Refinement of peaks by steering at them, and the level of each source."""

import math

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.linalg import normalize
from auricle.dsp.simd import LANE_COUNT, broadcast, exp, is_greater, reduce_sum, sqrt, store
from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.features.bands import BAND_COUNT, BAND_EDGES, BIN_HZ, STEPS_PER_FRAME
from auricle.features.base import Band
from auricle.features.patches import add_scaled, compute_inner_product, whiten
from auricle.features.steered import SteeredExtractor, get_planar_whitening
from auricle.geometry.array import Array
from auricle.geometry.coverage import Coverage
from auricle.jit import IN_PLACE, compile_kernel

_FREQUENCIES_HZ = BAND_EDGES[:-1] * BIN_HZ  # Each band's first bin is steered.
_DIFFERENCE_STEP = 0.01  # Of the numerical derivative, in direction cosines.
_MAX_SHIFT = 0.15
_FIT_SHARPNESS = 8.0  # A patch's weight is exp(_FIT_SHARPNESS (fit - 1)).
# Precision of the network's estimate, per squared radian, for a frame in which no patch fits.
_PRIOR_PRECISION = 1e6
# Near a line's axis or a flat array's plane, a tiny error in the cosine is a large angle. An estimate that
# is not significantly off that rim is moved onto it, by at most 3.6 degrees.
_RIM_STANDARD_ERRORS = 4
_MAX_RIM_TOLERANCE = 2e-3
# Converts a frame's one-sided spectra, under a Hann window, to the mean square of its samples.
_POWER_SCALE = 1 / (0.375 * FRAME_SAMPLES)
_EPSILON = 1e-30


class PeakRefiner:
    """Takes one Gauss-Newton step from each peak, on the patches that fit it.

    The step shrinks as its estimated variance grows, so that it corrects clean sound fully, and leaves the
    network's estimate nearly unchanged in reverberation.

    Args:
        extractor: Provides the whitening.
        band_hz: The band to use.
        input_rate_hz: The rate at which the samples were differenced.
    """

    def __init__(self, extractor: SteeredExtractor, band_hz: Band, input_rate_hz: float) -> None:
        self._extractor = extractor
        self._band_hz = band_hz
        frequencies_hz = np.maximum(np.arange(BAND_EDGES[-1]), 1) * BIN_HZ
        self._bin_gains = _POWER_SCALE / (2 * np.sin(np.pi * frequencies_hz / input_rate_hz)) ** 2

    def refine(
        self, array: Array, spectra: ComplexArray, frames: IntArray, directions: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Refine peaks.

        Args:
            array: The microphones.
            spectra: Shape (microphones, steps, bins).
            frames: Each peak's frame in `spectra`, in ascending order, shape (peaks,).
            directions: Unit vectors in the frame of `Coverage.axes`, shape (peaks, 3).

        Returns:
            The refined `directions`, and the RMS levels in dB, shape (peaks,).
        """
        coverage = array.coverage
        axis_count = len(coverage.observable_axes)
        steps = _compute_steps(directions, coverage)
        probes = _lift(directions[:, None] + _DIFFERENCE_STEP * steps, axis_count, coverage)
        responses = array.response(_FREQUENCIES_HZ, probes.reshape(-1, 3) @ coverage.axes)
        whitening = get_planar_whitening(self._extractor, array, self._band_hz)
        vectors = np.zeros((4 + STEPS_PER_FRAME, len(spectra), 2, BAND_COUNT), np.float32)
        weights = np.empty((len(frames), STEPS_PER_FRAME, BAND_COUNT), np.float32)
        shifts = np.zeros((len(frames), 1, 3))
        _compute_shifts(
            spectra, frames, responses.astype(np.complex64, copy=False), whitening, vectors, weights, shifts
        )
        power = np.full(len(frames), _EPSILON)
        _share_power(spectra, frames, weights, self._bin_gains, power)
        tolerance = np.minimum(_RIM_STANDARD_ERRORS * shifts[:, 0, 0], _MAX_RIM_TOLERANCE)
        refined = _lift(directions + (shifts @ steps)[:, 0], axis_count, coverage, tolerance)
        return refined, 10 * np.log10(power)


def _compute_steps(directions: FloatArray, coverage: Coverage) -> FloatArray:
    """Return per direction a zero vector and two observable steps, shape (directions, 3, 3)."""
    steps = np.zeros((len(directions), 3, 3))
    if coverage.kind in ("line", "flat"):  # The steps point inwards, because the rim cannot be crossed.
        for axis in range(len(coverage.observable_axes)):
            steps[:, 1 + axis, axis] = np.copysign(1, -directions[:, axis])
    else:
        azimuth = np.arctan2(directions[:, 1], directions[:, 0])
        steps[:, 1, 0] = -np.sin(azimuth)
        steps[:, 1, 1] = np.cos(azimuth)
        if coverage.kind == "sphere":
            steps[:, 2] = np.cross(directions, steps[:, 1])
    return steps


def _lift(
    vectors: FloatArray, axis_count: int, coverage: Coverage, tolerance: FloatArray | float = 0
) -> FloatArray:
    """Return the unit vectors with the observable components of `vectors`, which is overwritten."""
    if coverage.kind in ("line", "flat"):
        remainder = 1 - np.vecdot(vectors[..., :axis_count], vectors[..., :axis_count])
        vectors[..., axis_count] = np.sqrt(np.where(remainder > 2 * tolerance, remainder, 0))
    return normalize(vectors)


@compile_kernel(**IN_PLACE)
def _whiten_to_unit(
    values: ComplexArray, whitening: FloatArray, scratch: FloatArray, output: FloatArray, gather: bool
) -> None:
    """Whiten `values` (microphones, bands), or bins if `gather` is set, to planar unit vectors."""
    for microphone in range(len(values)):
        for band in range(BAND_COUNT):
            value = values[microphone, BAND_EDGES[band] if gather else band]
            scratch[microphone, 0, band] = value.real
            scratch[microphone, 1, band] = value.imag
    zero = broadcast(0)
    for band in range(0, BAND_COUNT, LANE_COUNT):
        whiten(whitening, scratch, output, band)
        add_scaled(
            output,
            1 / sqrt(compute_inner_product(output, output, band)[0] + _EPSILON),
            scratch,
            zero,
            zero,
            band,
        )


@compile_kernel(
    "void(c8[:, :, :], i8[:], c8[:, :, :], f4[:, :, :, ::1], f4[:, :, :, ::1], f4[:, :, ::1], f8[:, :, ::1])",
    **IN_PLACE,
)
def _compute_shifts(
    spectra: ComplexArray,
    frames: IntArray,
    responses: ComplexArray,
    whitening: FloatArray,
    vectors: FloatArray,
    weights: FloatArray,
    shifts: FloatArray,
) -> None:
    """Write each patch's weight to `weights`, and each peak's standard error and two shifts to `shifts`."""
    beam = vectors[0]
    first = vectors[1]
    second = vectors[2]
    for peak in range(len(frames)):
        if not peak or frames[peak] != frames[peak - 1]:
            for step in range(STEPS_PER_FRAME):
                _whiten_to_unit(
                    spectra[:, STEPS_PER_FRAME * frames[peak] + step, :],
                    whitening,
                    vectors[3],
                    vectors[4 + step],
                    True,
                )
        for probe in range(3):
            _whiten_to_unit(responses[:, :, 3 * peak + probe].T, whitening, vectors[3], vectors[probe], False)
        gradient1 = gradient2 = scatter1 = scatter2 = hessian11 = hessian12 = hessian22 = broadcast(0)
        weight_sum = valid_count = broadcast(0)
        for band in range(0, BAND_COUNT, LANE_COUNT):
            for probe in range(1, 3):  # The part that is orthogonal to the beam is its derivative.
                real, imaginary = compute_inner_product(beam, vectors[probe], band)
                add_scaled(vectors[probe], broadcast(1), beam, 0 - real, 0 - imaginary, band)
            total = broadcast(0)
            for step in range(STEPS_PER_FRAME):
                real, imaginary = compute_inner_product(beam, vectors[4 + step], band)
                fit = real * real + imaginary * imaginary
                weight = exp(_FIT_SHARPNESS * (fit - 1)) * is_greater(fit, 0)
                store(weights, (peak, step, band), weight)
                real1, imaginary1 = compute_inner_product(first, vectors[4 + step], band)
                real2, imaginary2 = compute_inner_product(second, vectors[4 + step], band)
                score1 = weight * (real1 * real + imaginary1 * imaginary)
                score2 = weight * (real2 * real + imaginary2 * imaginary)
                gradient1 = gradient1 + score1
                gradient2 = gradient2 + score2
                scatter1 = scatter1 + score1 * score1
                scatter2 = scatter2 + score2 * score2
                total = total + weight * fit
                weight_sum = weight_sum + weight
                valid_count = valid_count + is_greater(fit, 0)
            hessian11 = hessian11 + total * compute_inner_product(first, first, band)[0]
            hessian12 = hessian12 + total * compute_inner_product(first, second, band)[0]
            hessian22 = hessian22 + total * compute_inner_product(second, second, band)[0]
        curvature1 = reduce_sum(hessian11) + 1e-12
        curvature2 = reduce_sum(hessian22) + 1e-5 * curvature1  # A line has no second step.
        variance1 = _DIFFERENCE_STEP**2 * reduce_sum(scatter1) / (curvature1 * curvature1)
        variance2 = _DIFFERENCE_STEP**2 * reduce_sum(scatter2) / (curvature2 * curvature2)
        # Reflections bias all patches alike, which the variance does not show, so the prior grows with them.
        prior_precision = _PRIOR_PRECISION * (1 - reduce_sum(weight_sum) / (reduce_sum(valid_count) + 1)) ** 6
        curvature1 *= 1 + prior_precision * variance1
        curvature2 *= 1 + prior_precision * variance2
        shifts[peak, 0, 0] = math.sqrt(variance1 + variance2)
        coupling = 0.999 * reduce_sum(hessian12)
        scale = _DIFFERENCE_STEP / (curvature1 * curvature2 - coupling * coupling)
        shift1 = scale * (curvature2 * reduce_sum(gradient1) - coupling * reduce_sum(gradient2))
        shift2 = scale * (curvature1 * reduce_sum(gradient2) - coupling * reduce_sum(gradient1))
        if shift1 * shift1 + shift2 * shift2 < _MAX_SHIFT * _MAX_SHIFT:
            shifts[peak, 0, 1] = shift1
            shifts[peak, 0, 2] = shift2


@compile_kernel("void(c8[:, :, :], i8[:], f4[:, :, ::1], f8[::1], f8[::1])", **IN_PLACE)
def _share_power(
    spectra: ComplexArray, frames: IntArray, weights: FloatArray, bin_gains: FloatArray, power: FloatArray
) -> None:
    """Divide each patch's power between its frame's peaks, by their `weights`, and a diffuse background."""
    background = np.exp(_FIT_SHARPNESS * (1 / len(spectra) - 1))
    start = 0
    while start < len(frames):
        stop = start + 1
        while stop < len(frames) and frames[stop] == frames[start]:
            stop += 1
        for step in range(STEPS_PER_FRAME):
            for band in range(BAND_COUNT):
                patch_power = 0.0
                for index in range(BAND_EDGES[band], BAND_EDGES[band + 1]):
                    for microphone in range(len(spectra)):
                        value = spectra[microphone, STEPS_PER_FRAME * frames[start] + step, index]
                        patch_power += bin_gains[index] * (value.real * value.real + value.imag * value.imag)
                total = background
                for peak in range(start, stop):
                    total += weights[peak, step, band]
                for peak in range(start, stop):
                    power[peak] += patch_power * weights[peak, step, band] / (total * len(spectra))
        start = stop
