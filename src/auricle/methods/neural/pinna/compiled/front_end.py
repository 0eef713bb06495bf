"""The front end of `auricle.nn.models.pinna.votes`, for one frame at a time."""

import math

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp import simd
from auricle.dsp.simd import LANE_COUNT, allocate, load, load_scalar, pad_points, store
from auricle.features.bands import BAND_COUNT, STEPS_PER_FRAME
from auricle.jit import IN_PLACE, compile_kernel

_MAX_SHARPNESS = 48.0
_SOFTENING = 8
_LEVEL_DECAY = 0.94
_FLOOR = 1e-5
_EPSILON = 1e-30
_HISTORY = 2  # Steps that are kept from the previous frame.


class FrontEnd:
    """Computes the evidence of consecutive frames into its attributes.

    Args:
        microphone_count: Microphones in the features.
        point_count: Points of the mesh.

    Attributes:
        pseudospectra: The sharp and the soft one, shape (2, steps, bands, padded points).
        feature_maps: Shape (steps, 16, bands).
        valid_mask: Shape (steps, bands).
        point_mask: 1 for a point and 0 for padding, shape (padded points,).
    """

    def __init__(self, microphone_count: int, point_count: int) -> None:
        self.point_mask = pad_points(np.ones(point_count))
        self.pseudospectra = allocate(2, STEPS_PER_FRAME, BAND_COUNT, len(self.point_mask))
        self.feature_maps = allocate(STEPS_PER_FRAME, 16, BAND_COUNT)
        self.valid_mask = allocate(STEPS_PER_FRAME, BAND_COUNT)
        # The last axis starts with a zero, which is the band below the first.
        self._waves = allocate(_HISTORY + STEPS_PER_FRAME, microphone_count, 2, 1 + BAND_COUNT)
        self._power = allocate(_HISTORY + STEPS_PER_FRAME, BAND_COUNT)
        self._levels = allocate(1 + STEPS_PER_FRAME, BAND_COUNT)
        self._sums = allocate(3, BAND_COUNT)  # Decaying sums of the validity, the power and the level.
        self._point_share = 1 / point_count

    def set_steering(self, beams: FloatArray, bands: FloatArray) -> None:
        """Use the `beams` and `bands` of `SteeredExtractor.compute_constants` from the next frame on."""
        slopes, noise_fit = bands
        self._sharpness = np.minimum(1 / slopes, _MAX_SHARPNESS) / _SOFTENING
        self._beams = pad_points(beams[:, 1:] * np.sqrt(self._sharpness)[:, None, None, None])
        self.feature_maps[:, 8] = np.arange(STEPS_PER_FRAME)[:, None] / 3 - 1
        self.feature_maps[:, 13:] = np.log(slopes) / 3 + 1, np.linspace(-1, 1, BAND_COUNT), 4 * noise_fit - 1

    def update(self, patches: ComplexArray) -> None:
        """Process the next frame of `patches`, shape (steps, bands, 1 + microphones)."""
        maps = self.feature_maps
        self._waves[:_HISTORY] = self._waves[-_HISTORY:]
        self._power[:_HISTORY] = self._power[-_HISTORY:]
        _append_waves(patches, self._waves, self._power, maps)
        _correlate_waves(self._waves, maps)
        _vote(
            self._waves,
            self._beams,
            self._sharpness,
            self.point_mask,
            self._point_share,
            self.pseudospectra,
            maps,
        )
        _compute_levels(self._power, self._sums, self._levels, maps)
        np.sign(self._power[1:-1], out=self.valid_mask)
        maps[:, 3:7] = -0.5 * np.log(1.01 - maps[:, 3:7])
        maps[:, 11] = 0.5 * np.log(maps[:, 11] + 1e-4) + 1


@compile_kernel("void(c8[:, :, ::1], f4[:, :, :, ::1], f4[:, ::1], f4[:, :, ::1])", **IN_PLACE)
def _append_waves(patches: ComplexArray, waves: FloatArray, power: FloatArray, maps: FloatArray) -> None:
    """Write the unit waves and the power of `patches` after their histories, and the coherence."""
    microphone_count = waves.shape[1]
    for step in range(STEPS_PER_FRAME):
        for band in range(BAND_COUNT):
            dominant_power = np.float32(0)
            for microphone in range(microphone_count):
                value = patches[step, band, 1 + microphone]
                dominant_power += value.real * value.real + value.imag * value.imag
            residual = patches[step, band, 0].real * patches[step, band, 0].real
            power[_HISTORY + step, band] = dominant_power + residual
            maps[step, 6, band] = 1 - residual / (dominant_power + residual + _EPSILON)
            scale = np.float32(1 / math.sqrt(dominant_power + _EPSILON))
            for microphone in range(microphone_count):
                value = patches[step, band, 1 + microphone]
                waves[_HISTORY + step, microphone, 0, 1 + band] = value.real * scale
                waves[_HISTORY + step, microphone, 1, 1 + band] = value.imag * scale


@compile_kernel("void(f4[:, :, :, ::1], f4[:, :, ::1])", **IN_PLACE)
def _correlate_waves(waves: FloatArray, maps: FloatArray) -> None:
    """Correlate each wave with those one step earlier, two steps earlier and one band lower."""
    for step in range(STEPS_PER_FRAME):
        for band in range(0, BAND_COUNT, LANE_COUNT):
            for lag in range(3):
                real = imaginary = simd.broadcast(0)
                for microphone in range(waves.shape[1]):
                    own_real = load(waves, (_HISTORY + step, microphone, 0, 1 + band))
                    own_imaginary = load(waves, (_HISTORY + step, microphone, 1, 1 + band))
                    other_real = load(waves, (_HISTORY + step - lag, microphone, 0, band + (lag > 0)))
                    other_imaginary = load(waves, (_HISTORY + step - lag, microphone, 1, band + (lag > 0)))
                    real = real + own_real * other_real + own_imaginary * other_imaginary
                    imaginary = imaginary + own_imaginary * other_real - own_real * other_imaginary
                correlation = real * real + imaginary * imaginary
                if lag < 2:
                    store(maps, (step, 5 - lag, band), correlation)
                if lag > 0:
                    store(maps, (step, 8 + lag, band), 2 * correlation - 1)


@compile_kernel(
    "void(f4[:, :, :, ::1], f4[:, :, :, ::1], f4[::1], f4[::1], f8, f4[:, :, :, ::1], f4[:, :, ::1])",
    **IN_PLACE,
)
def _vote(
    waves: FloatArray,
    beams: FloatArray,
    sharpness: FloatArray,
    point_mask: FloatArray,
    point_share: float,
    pseudospectra: FloatArray,
    maps: FloatArray,
) -> None:
    """Write each patch's pseudospectra, its best fit and the pseudospectra's means."""
    padded_count = len(point_mask)
    for band in range(BAND_COUNT):
        for step in range(0, STEPS_PER_FRAME, 2):  # Two steps share each load of the beams.
            for point in range(0, padded_count, LANE_COUNT):
                real0 = imaginary0 = real1 = imaginary1 = simd.broadcast(0)
                for microphone in range(waves.shape[1]):
                    beam_real = load(beams, (band, microphone, 0, point))
                    beam_imaginary = load(beams, (band, microphone, 1, point))
                    wave_real = load_scalar(waves, (step + 1, microphone, 0, 1 + band))
                    wave_imaginary = load_scalar(waves, (step + 1, microphone, 1, 1 + band))
                    real0 = real0 + beam_real * wave_real + beam_imaginary * wave_imaginary
                    imaginary0 = imaginary0 + beam_real * wave_imaginary - beam_imaginary * wave_real
                    wave_real = load_scalar(waves, (step + 2, microphone, 0, 1 + band))
                    wave_imaginary = load_scalar(waves, (step + 2, microphone, 1, 1 + band))
                    real1 = real1 + beam_real * wave_real + beam_imaginary * wave_imaginary
                    imaginary1 = imaginary1 + beam_real * wave_imaginary - beam_imaginary * wave_real
                store(pseudospectra, (1, step, band, point), real0 * real0 + imaginary0 * imaginary0)
                store(pseudospectra, (1, step + 1, band, point), real1 * real1 + imaginary1 * imaginary1)
        for step in range(STEPS_PER_FRAME):
            best = sharp_sum = soft_sum = simd.broadcast(0)
            for point in range(0, padded_count, LANE_COUNT):
                best = simd.maximum(best, load(pseudospectra, (1, step, band, point)))
            best_fit = simd.reduce_max(best)
            for point in range(0, padded_count, LANE_COUNT):
                soft = simd.exp(load(pseudospectra, (1, step, band, point)) - best_fit) * load(
                    point_mask, (point,)
                )
                sharp = soft * soft
                sharp = sharp * sharp
                sharp = sharp * sharp
                store(pseudospectra, (0, step, band, point), sharp)
                store(pseudospectra, (1, step, band, point), soft)
                sharp_sum = sharp_sum + sharp
                soft_sum = soft_sum + soft
            maps[step, 3, band] = best_fit / sharpness[band]
            maps[step, 7, band] = 2 * maps[step, 3, band] - 1
            maps[step, 11, band] = point_share * simd.reduce_sum(sharp_sum)
            maps[step, 12, band] = 2 * point_share * simd.reduce_sum(soft_sum) - 1


@compile_kernel("void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[:, :, ::1])", **IN_PLACE)
def _compute_levels(power: FloatArray, sums: FloatArray, levels: FloatArray, maps: FloatArray) -> None:
    """Write the log power relative to the band's recent mean, to the overall mean and to the last step."""
    total_weight = total_power = 0.0
    for band in range(BAND_COUNT):
        for row in range(3):
            sums[row, band] *= _LEVEL_DECAY
        for step in range(STEPS_PER_FRAME):
            sums[0, band] += power[_HISTORY + step, band] > 0
            sums[1, band] += power[_HISTORY + step, band]
        total_weight += sums[0, band] + 1e-6
        total_power += sums[1, band]
    mean_power = total_power / total_weight + _EPSILON
    overall_level = math.log(mean_power)
    for band in range(BAND_COUNT):
        for step in range(1 + STEPS_PER_FRAME):
            levels[step, band] = math.log(np.float32(power[1 + step, band] + _FLOOR * mean_power))
            if step and power[1 + step, band] > 0:
                sums[2, band] += levels[step, band]
        band_level = sums[2, band] / (sums[0, band] + 1e-6)
        for step in range(STEPS_PER_FRAME):
            level = levels[1 + step, band]
            is_valid = power[_HISTORY + step, band] > 0
            maps[step, 0, band] = is_valid * min(max((level - band_level) / 2, -5.0), 5.0)
            maps[step, 1, band] = is_valid * min(max((level - overall_level) / 3 + 1, -5.0), 5.0)
            maps[step, 2, band] = is_valid * min(max((level - levels[step, band]) / 2, -5.0), 5.0)
