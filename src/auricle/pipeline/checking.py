"""`check`: diagnosis of a recording and of its stated geometry."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.audio.files import is_b_format, open_audio, read_blocks
from auricle.calibration.fit import compute_max_delay_s
from auricle.calibration.statistics import SEGMENT_FRAMES, ChannelStatistics
from auricle.diagnostics.ambisonics import ConventionEstimator
from auricle.diagnostics.channels import ChannelCorrector
from auricle.diagnostics.findings import Finding, Report
from auricle.diagnostics.geometry import GeometryCorrector, correct_heading
from auricle.diagnostics.levels import LevelStatistics
from auricle.dsp.framing import FrameBatcher, check_sample_rate
from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.errors import AuricleWarning, InputError, prefix_errors
from auricle.geometry.array import MAX_MICROPHONES, Array
from auricle.geometry.directions import from_angles
from auricle.geometry.loading import ArraySpec, convert_to_fuma, load_array, match_channel_count
from auricle.geometry.steering import AmbisonicSteering, OpenSteering, RigidSphereSteering
from auricle.parallel import limit_blas_threads
from auricle.pipeline.locating import locate

_MAX_SEGMENTS = 150  # Non-silent segments; one minute in total.


@limit_blas_threads()
def check(audio: str | os.PathLike[str], array: ArraySpec, *, known_azimuth: float | None = None) -> Report:
    """Detect faulty channels, and a wrong channel order, scale or heading.

    Args:
        audio: An audio file, ideally with several seconds of speech or claps from different directions.
        array: Anything that `load_array` accepts.
        known_azimuth: The true azimuth, in degrees, of the recording's only static source.

    Returns:
        The findings and the corrected array.

    Raises:
        InputError: The file is unreadable or has too few channels for the array.
    """
    path = Path(audio).expanduser()
    geometry = load_array(array)
    if known_azimuth is not None and not abs(known_azimuth) <= 360:
        raise InputError(f"known_azimuth must be from -360 to 360 degrees, got {known_azimuth:g}")
    with prefix_errors(path):
        geometry, levels = _measure_levels(path, geometry)
        channel_corrector = ChannelCorrector(geometry, levels, partial(_measure_statistics, path))
        findings = list(channel_corrector.correct())
        corrected = channel_corrector.array
        if corrected and isinstance(corrected.steering, OpenSteering | RigidSphereSteering):
            statistics = _measure_statistics(
                path, corrected.channel_indices, corrected.signs, compute_max_delay_s(corrected)
            )
            geometry_corrector = GeometryCorrector(corrected, statistics)
            findings += list(geometry_corrector.report_drift()) or [
                *geometry_corrector.correct_order(),
                *geometry_corrector.correct_scale(),
                *geometry_corrector.report_residual(),
            ]
            corrected = geometry_corrector.array
        elif corrected and isinstance(steering := corrected.steering, AmbisonicSteering):
            estimator = ConventionEstimator(corrected)
            for segment in islice(_read_segments(path, corrected.channel_indices), _MAX_SEGMENTS):
                estimator.add(segment)
            if message := estimator.find_mismatch():
                findings.append(Finding("convention", (), message))
                corrected = replace(corrected, steering=replace(steering, fuma=not steering.fuma))
    if corrected and known_azimuth is not None:
        corrected, finding = correct_heading(
            corrected, _locate_strongest_source(path, corrected), known_azimuth
        )
        findings.append(finding)
    return Report(tuple(findings), corrected)


def _measure_levels(path: Path, array: Array) -> tuple[Array, LevelStatistics]:
    """Measure all channels, including spare ones, in case the microphones are mapped incorrectly."""
    with open_audio(path) as file:
        check_sample_rate(file.samplerate)
        array = convert_to_fuma(array) if is_b_format(file) else array
        channel_count = file.channels
        if array.required_channel_count <= channel_count <= MAX_MICROPHONES and not array.is_ambisonic:
            levels = LevelStatistics(channel_count, np.arange(channel_count))
        else:
            array = match_channel_count(array, channel_count)
            levels = LevelStatistics(channel_count, np.sort(array.channel_indices))
        for block in read_blocks(file):
            levels.add(block)
    return array, levels


def _measure_statistics(
    path: Path, channel_indices: IntArray, signs: FloatArray | int = 1, max_delay_s: float = 0
) -> ChannelStatistics:
    statistics = ChannelStatistics(len(channel_indices), max_delay_s)
    for index, segment in enumerate(_read_segments(path, channel_indices, signs)):
        statistics.add(segment, index * SEGMENT_FRAMES / FRAMES_PER_SECOND)
        if statistics.segment_count == _MAX_SEGMENTS:
            break
    return statistics


def _read_segments(
    path: Path, channel_indices: IntArray, signs: FloatArray | int = 1
) -> Iterator[FloatArray]:
    with open_audio(path) as file:
        batcher = FrameBatcher(file.samplerate, len(channel_indices), SEGMENT_FRAMES)
        for block in read_blocks(file):
            yield from batcher.push(block[:, channel_indices] * signs)


def _locate_strongest_source(path: Path, array: Array) -> FloatArray:
    with warnings.catch_warnings(action="ignore", category=AuricleWarning):
        tracks = locate(path, array, static=True, sources=1, min_confidence=0)
    if not len(tracks) or np.isnan(tracks.azimuth_deg[0]):
        raise InputError(f"{path}: this array gives no azimuth for the recording; omit known_azimuth")
    return from_angles(tracks.azimuth_deg[0], np.nan_to_num(tracks.elevation_deg[0]))
