"""`triangulate`: positions in meters from the recordings of several arrays."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from auricle.dsp.timebase import frame_to_time
from auricle.errors import InputError
from auricle.geometry.loading import match_channel_count
from auricle.parallel import limit_blas_threads
from auricle.pipeline.locating import locate
from auricle.pipeline.recordings import AudioSpec, open_recording
from auricle.pipeline.separating import separate_tracks
from auricle.separation.network import DEFAULT_MASKS, MaskNetwork
from auricle.triangulation.association import group_rays
from auricle.triangulation.envelopes import Envelopes
from auricle.triangulation.linking import link_fixes, smooth_fixes
from auricle.triangulation.positions import Positions
from auricle.triangulation.rays import Fixes, Rays, build_rays, intersect_rays
from auricle.triangulation.site import SiteSpec, Station, load_site

_MAX_LENGTH_DIFFERENCE_S = 2.0
_MAX_DEVIATION_BASELINES = 0.5  # A fix with a larger horizontal deviation is only a direction.
_MIN_TRACK_ROWS = 3


@limit_blas_threads()
def triangulate(
    site: SiteSpec,
    recordings: Sequence[AudioSpec],
    *,
    sample_rate: float | None = None,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> Positions:
    """Track sources in meters, from simultaneous recordings of two or more arrays.

    Args:
        site: A site file, or its content.
        recordings: One for each array, in the site's order, each as for `locate`. They must start together,
            to within about 50 ms.
        sample_rate: In Hz. Required for samples.
        progress: Called periodically with the completed fraction.
        **options: `method`, `sources`, `min_confidence`, `band`, `speech_only` and `threads` of `locate`.

    Raises:
        InputError: The site, a recording or an option is invalid, or they do not match.
    """
    if options.get("static") or options.get("follow") or options.get("start_s"):
        raise InputError("triangulate needs every track in every frame; omit static, follow and start_s")
    stations = load_site(site)
    _check_recordings(stations, recordings, sample_rate)
    network = MaskNetwork(DEFAULT_MASKS)
    parts = []
    envelopes = []
    for index, (station, audio) in enumerate(zip(stations, recordings)):

        def report_share(share: float, index: int = index) -> None:
            if progress:
                progress((index + share) / len(stations))

        tracks = locate(audio, station.array, sample_rate=sample_rate, **options)
        parts.append(build_rays(tracks, station, index))
        with open_recording(audio, station.array, sample_rate, on_progress=report_share) as recording:
            rate_hz = recording.reader.sample_rate
            envelopes.append(
                Envelopes(separate_tracks(recording.reader.blocks, tracks, rate_hz, network, False), rate_hz)
            )
    rays = Rays._make(map(np.concatenate, zip(*parts)))
    return _build_positions(rays.select(np.argsort(rays.frames, kind="stable")), envelopes, stations)


def _check_recordings(
    stations: list[Station], recordings: Sequence[AudioSpec], sample_rate: float | None
) -> None:
    count = 1 if isinstance(recordings, str | os.PathLike) else len(recordings)
    if count != len(stations):
        raise InputError(
            f"the site has {len(stations)} arrays, but {count} recordings are given; give one for each"
        )
    durations_s = []
    for station, audio in zip(stations, recordings):
        with open_recording(audio, station.array, sample_rate) as recording:
            match_channel_count(recording.array, recording.reader.channel_count)
            durations_s.append(recording.reader.sample_count / recording.reader.sample_rate)
    if np.ptp(durations_s) > _MAX_LENGTH_DIFFERENCE_S:
        raise InputError(
            f"the recordings last from {min(durations_s):.1f} to {max(durations_s):.1f} s, so they may not "
            "start together; cut them to the same span of time"
        )


def _build_positions(rays: Rays, envelopes: list[Envelopes], stations: list[Station]) -> Positions:
    groups = group_rays(rays, envelopes)
    is_member = groups >= 0
    members = rays.select(np.where(is_member, groups, groups.max(axis=1, keepdims=True)))
    fixes = intersect_rays(members, is_member.astype(float))
    baseline_m = np.ptp([station.position_m for station in stations], axis=0).max()
    # Without its height, a fix may still have a position.
    information = fixes.information + np.diag([1e-6, 1e-6, 1 / baseline_m**2])
    variances = np.linalg.inv(information).diagonal(axis1=1, axis2=2)
    is_kept = variances[:, :2].sum(axis=1) < (_MAX_DEVIATION_BASELINES * baseline_m) ** 2
    fixes = Fixes._make(field[is_kept] for field in fixes)
    members = members.select(is_kept)
    frames = members.frames[:, 0]
    ids = link_fixes(fixes, frames, members.tracks * is_member[is_kept])
    x_m, y_m, z_m = smooth_fixes(fixes, frames, ids).round(3).T
    # The height is known where the rays at least halve the variance of its prior.
    has_height = variances[is_kept, 2] < baseline_m**2 / 2
    rows = np.flatnonzero(np.bincount(ids, minlength=1)[ids] >= _MIN_TRACK_ROWS)
    rows = rows[np.lexsort((ids[rows], frames[rows]))]
    return Positions(
        time_s=frame_to_time(frames[rows]).round(2),
        track=np.unique_inverse(ids[rows]).inverse_indices + 1,
        x_m=x_m[rows],
        y_m=y_m[rows],
        z_m=np.where(has_height, z_m, np.nan)[rows],
        confidence=np.sort(members.confidence * is_member[is_kept])[rows, -2:].prod(axis=1).round(3),
        stations=stations,
    )
