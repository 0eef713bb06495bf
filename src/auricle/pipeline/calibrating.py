"""`calibrate`: positions, gains and polarities from ordinary sound."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from scipy.linalg import orthogonal_procrustes

from auricle.arraytypes import FloatArray
from auricle.audio.inputs import AudioInput, group_mono_files
from auricle.calibration.fit import compute_max_delay_s, compute_neighbor_mask
from auricle.calibration.orientation import find_default_axes, find_heading_rotation, flatten_positions
from auricle.calibration.result import Calibration
from auricle.calibration.reverberation import ReverberationModel
from auricle.calibration.solver import Solution, solve_positions
from auricle.calibration.statistics import ALL_FREQUENCIES_HZ, SEGMENT_FRAMES, ChannelStatistics
from auricle.diagnostics.channel_monitor import DEAD_POWER_RATIO
from auricle.diagnostics.findings import format_channel_subject
from auricle.dsp.framing import FrameBatcher, check_finite
from auricle.dsp.timebase import PASSBAND_FRACTION
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.directions import from_angles
from auricle.geometry.loading import ArraySpec, load_array, match_channel_count
from auricle.geometry.steering import OpenSteering
from auricle.methods.registry import MAX_COMPACT_APERTURE_M
from auricle.parallel import limit_blas_threads
from auricle.pipeline.recordings import AudioSpec, open_recording

UNKNOWN = "unknown"
_MICROPHONE_COUNTS = range(3, 33)
_MAX_SEGMENTS = 750  # Non-silent ones; five minutes in total.
_POLARITY_SEGMENTS = 40
_MAX_FREQUENCY_HZ = 7600
_MIN_WAVES = 8
_MIN_INLIER_SHARE = 0.5
_MIN_DIRECTION_SPREAD = 0.25  # Their standard deviation, as for an arc of 50 degrees.
_MAX_UNCERTAINTY_M = 0.008
_MAX_RELATIVE_UNCERTAINTY = 0.08  # Of the aperture.
_PLACEHOLDER_RADIUS_M = 0.08
_REMEDY = "record a minute of speech in a room, walking once round the array at 1 to 2 m"


@limit_blas_threads()
def calibrate(
    audio: AudioSpec,
    array: ArraySpec,
    *,
    sample_rate: float | None = None,
    known_azimuth: float | None = None,
) -> Calibration:
    """Measure the positions, gains and polarities of microphones in free air.

    Args:
        audio: As for `locate`, or a list of recordings. Sound must come from many directions in turn.
        array: Rough positions, as anything that `load_array` accepts, or "unknown" to use every channel.
        sample_rate: In Hz. Required for samples.
        known_azimuth: The azimuth, in degrees, at which the first second of sound was.

    Raises:
        InputError: The input is invalid, or does not determine the geometry.
    """
    if known_azimuth is not None and not abs(known_azimuth) <= 360:
        raise InputError(f"known_azimuth must be from -360 to 360 degrees, got {known_azimuth:g}")
    files = AudioInput.from_spec(audio)
    recordings: Sequence[AudioSpec] = group_mono_files(files.paths) if files else [audio]
    stated = None if isinstance(array, str) and array.strip().lower() == UNKNOWN else load_array(array)
    # The placeholder lets the shorter axis of samples count as the channels.
    with open_recording(recordings[0], stated or _build_placeholder(3), sample_rate) as first:
        channel_count = first.reader.channel_count
        max_frequency_hz = min(PASSBAND_FRACTION * first.reader.sample_rate, _MAX_FREQUENCY_HZ)
    nominal = match_channel_count(stated, channel_count) if stated else _build_placeholder(channel_count)
    if not (
        nominal.is_open
        and nominal.microphone_count in _MICROPHONE_COUNTS
        and nominal.aperture_m <= MAX_COMPACT_APERTURE_M
    ):
        raise InputError(
            f"calibrate needs 3 to 32 microphones in free air within 1 m, unlike {nominal.name}; use "
            "`auricle check`"
        )

    def read_segments() -> Iterator[FloatArray]:
        segments = chain.from_iterable(_read_segments(each, nominal, sample_rate) for each in recordings)
        return islice((segment for segment in segments if segment.any()), _MAX_SEGMENTS)

    signs = _find_signs(islice(read_segments(), _POLARITY_SEGMENTS), nominal)
    frequencies_hz = ALL_FREQUENCIES_HZ[max_frequency_hz >= ALL_FREQUENCIES_HZ]
    max_delay_s = compute_max_delay_s(nominal) if stated else MAX_COMPACT_APERTURE_M / nominal.speed_of_sound
    statistics = ChannelStatistics(
        nominal.microphone_count, max_delay_s, len(frequencies_hz), favors_loud_cells=True
    )
    estimates = [
        estimate for segment in read_segments() if (estimate := statistics.add(segment * signs[:, None], 0))
    ]
    gains_db = _compute_gains_db(statistics, nominal)
    if len(estimates) < _MIN_WAVES:
        raise InputError(f"the recording holds too little direct sound to determine the geometry; {_REMEDY}")
    paths_m = nominal.speed_of_sound * np.array([estimate.delays_s for estimate in estimates])
    solution = solve_positions(
        paths_m,
        ReverberationModel(statistics.coherence, frequencies_hz, nominal.speed_of_sound, paths_m),
        nominal.positions if stated else None,
    )
    _check_solution(solution)
    positions, directions = _orient_solution(solution, nominal if stated else None, known_azimuth)
    calibrated = replace(
        nominal,
        steering=Array.from_positions(positions @ nominal.rotation).steering,
        name="the calibrated array",
        inverted=tuple((nominal.channel_indices[signs < 0] + 1).tolist()),
        gains_db=tuple(gains_db.round(1).tolist()),
    )
    return Calibration(
        array=calibrated,
        stated_array=stated,
        uncertainty_m=solution.uncertainty_m,
        wave_count=len(estimates),
        directions=directions,
    )


def _build_placeholder(channel_count: int) -> Array:
    """Return a ring that stands for an unknown array."""
    positions = _PLACEHOLDER_RADIUS_M * from_angles(np.arange(channel_count) * 360 / channel_count)
    return Array(OpenSteering(positions), f"a recording with {channel_count} channels")


def _read_segments(audio: AudioSpec, array: Array, sample_rate: float | None) -> Iterator[FloatArray]:
    with open_recording(audio, array, sample_rate) as recording:
        match_channel_count(array, recording.reader.channel_count)
        batcher = FrameBatcher(recording.reader.sample_rate, array.microphone_count, SEGMENT_FRAMES)
        for block in recording.reader.blocks:
            for start in range(0, len(block), 1 << 16):
                samples = block[start : start + (1 << 16), array.channel_indices]
                check_finite(samples, array.channel_indices)
                yield from batcher.push(samples.astype(np.float32))


def _find_signs(segments: Iterator[FloatArray], array: Array) -> FloatArray:
    statistics = ChannelStatistics(array.microphone_count, 0)
    for segment in segments:
        statistics.add(segment, 0)
    indices = np.arange(array.microphone_count)
    is_inverted = statistics.find_inverted(indices, compute_neighbor_mask(array), np.ones(len(indices)))
    return np.where(is_inverted, -1, 1).astype(np.float32)


def _compute_gains_db(statistics: ChannelStatistics, array: Array) -> FloatArray:
    gains_db = statistics.compute_gains_db()
    if dead := (array.channel_indices[gains_db < 10 * np.log10(DEAD_POWER_RATIO)] + 1).tolist():
        raise InputError(
            f'{format_channel_subject(tuple(dead))} silent; list the microphones\' "channels" in an '
            "array file"
        )
    return gains_db


def _check_solution(solution: Solution) -> None:
    spreads = np.linalg.svd(solution.directions - solution.directions.mean(axis=0), compute_uv=False)
    aperture_m = 2 * float(np.linalg.norm(solution.positions, axis=1).max())
    cause = None
    if solution.inlier_share < _MIN_INLIER_SHARE:
        cause = "no positions in free air explain the delays; the channels may not be synchronized"
    elif spreads[0] / np.sqrt(len(solution.directions)) < _MIN_DIRECTION_SPREAD:
        cause = "the sound comes from too few directions"
    elif solution.uncertainty_m > min(_MAX_UNCERTAINTY_M, _MAX_RELATIVE_UNCERTAINTY * aperture_m):
        cause = f"the uncertainty would be {1000 * solution.uncertainty_m:.0f} mm"
    if cause:
        raise InputError(f"the recording does not determine the geometry: {cause}; {_REMEDY}")


def _orient_solution(
    solution: Solution, stated: Array | None, known_azimuth: float | None
) -> tuple[FloatArray, FloatArray]:
    """Return the positions and the waves' directions in the world frame."""
    positions = flatten_positions(solution.positions, solution.uncertainty_m)
    if stated:
        # Errors in the stated positions must not tilt an array that was and is flat, or turn a line.
        rank = np.linalg.matrix_rank(positions, 1e-6)
        axes = np.linalg.svd(stated.positions - stated.positions.mean(axis=0))[2][:rank]
        rotation = (
            orthogonal_procrustes(positions, stated.positions @ axes.T @ axes)[0] if rank < 3 else np.eye(3)
        )
    else:
        rotation = find_default_axes(positions, solution.directions).T
    if known_azimuth is not None:
        rotation = rotation @ find_heading_rotation(solution.directions @ rotation, known_azimuth).T
    center = stated.positions.mean(axis=0) if stated else 0
    return positions @ rotation + center, solution.directions @ rotation
