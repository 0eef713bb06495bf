import numpy as np
import pytest
from waves import add_noise, compute_errors_deg, make_bursts, make_ring, render_moving_wave, render_plane_wave

from auricle import load_array, locate
from auricle.tracking.tracker import Tracker

ARRAY = make_ring(6, 0.046)


def find_track_id(tracks, time_s, azimuth):
    near = (np.abs(tracks.time_s - time_s) < 0.4) & (
        compute_errors_deg(tracks, azimuth, np.nan_to_num(tracks.elevation_deg)) < 10
    )
    (track,) = set(tracks.track[near])
    return track


@pytest.mark.parametrize("separation_deg", [35, 140])
def test_ids_persist_over_pauses(separation_deg):
    turns = [
        render_plane_wave(make_bursts(2, seed), ARRAY, 20 + separation_deg * (seed % 2)) for seed in range(4)
    ]
    samples = add_noise(np.vstack([*turns[:2], np.zeros((20 * 16000, 6)), *turns[2:]]))
    tracks = locate(samples, ARRAY, sample_rate=16000)
    assert [
        find_track_id(tracks, time_s, 20 + separation_deg * (n % 2))
        for n, time_s in enumerate([1, 3, 25, 27])
    ] == [1, 2, 1, 2]
    assert tracks.ids == [1, 2]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("method", "max_extra_rows"), [("music", 0), ("pinna", 0)])
def test_ids_persist_through_a_crossing(seed, causal, method, max_extra_rows):
    sweep = np.linspace(-60, 60, 6 * 16000)
    samples = render_moving_wave(make_bursts(6, seed), ARRAY, 170 + sweep) + render_moving_wave(
        make_bursts(6, seed + 10), ARRAY, 170 - sweep
    )
    tracks = locate(add_noise(samples), ARRAY, sample_rate=16000, method=method, causal=causal)
    assert find_track_id(tracks, 1, 130) == find_track_id(tracks, 5, 210)
    assert find_track_id(tracks, 1, 210) == find_track_id(tracks, 5, 130)
    assert (tracks.track > 2).sum() <= max_extra_rows


def test_pair_reports_the_angle_to_its_axis():
    positions = load_array("pair:0.08").positions
    tracks = locate(
        add_noise(render_moving_wave(make_bursts(8), positions, np.linspace(0, 360, 8 * 16000))),
        positions,
        sample_rate=16000,
    )
    assert tracks.ids == [1]
    assert len(tracks) >= 76
    assert np.isnan(tracks.elevation_deg).all()
    assert np.percentile(compute_errors_deg(tracks, 180 - np.abs(180 - 45 * tracks.time_s)), 90) < 5


def test_static_mode_locates_non_overlapping_talkers():
    azimuths = [-150, -80, 0, 60, 120]
    samples = np.vstack(
        [
            render_plane_wave(make_bursts(1.5, seed), ARRAY, azimuth, 20)
            for seed, azimuth in enumerate(azimuths)
        ]
    )
    tracks = locate(add_noise(samples), ARRAY, sample_rate=16000, static=True)
    np.testing.assert_allclose(np.sort(tracks.azimuth_deg), azimuths, atol=2)
    assert [row.time_s for row in tracks] == [None] * 5


def track_first_candidate(frames):
    tracker = Tracker(3, 0.5, is_stateful=True)
    steps = (
        tracker.step(frame, [[x] for x in candidates], list(candidates.values()))
        for frame, candidates in enumerate(frames)
    )
    return {track for rows in steps for track, index, *_ in rows if index == 0}


def test_weak_duplicate_does_not_take_the_track_of_a_moving_source():
    stationary = [{0.5: 0.97}] * 30
    leaving = [{0.4 - 0.03 * n: 0.97, 0.5: 0.7} for n in range(3)]
    assert track_first_candidate(stationary + leaving) == {1}


def test_source_keeps_its_id_when_passing_a_reflection():
    stationary = [{0.9: 0.97, 0.5: 0.7}] * 30
    assert track_first_candidate(stationary + [{0.9 - 0.04 * n: 0.97} for n in range(25)]) == {1}


@pytest.mark.parametrize("array", ["pair:0.08", "circle:6:0.046"])
def test_neighbors_20_degrees_apart_keep_their_ids(array):
    positions = load_array(array).positions
    turns = [render_plane_wave(make_bursts(1.6, turn), positions, 60 + 20 * (turn % 2)) for turn in range(4)]
    samples = np.concatenate([np.pad(turn, ((0, 6400), (0, 0))) for turn in turns])
    tracks = locate(add_noise(samples), array, sample_rate=16000)
    assert set(tracks.track[np.abs(tracks.azimuth_deg - 60) < 5]) == {1}
    assert set(tracks.track[np.abs(tracks.azimuth_deg - 80) < 5]) == {2}


def test_swaying_talker_keeps_the_id_through_a_long_pause():
    tracker = Tracker(4, 0.5, is_stateful=True)
    azimuths = [*np.zeros(30), *np.linspace(0, 0.1, 10)]  # The drift at the end must not be extrapolated.
    rows = [tracker.step(frame, [[np.cos(each), np.sin(each)]], [0.9]) for frame, each in enumerate(azimuths)]
    assert tracker.step(250, [[1.0, -0.03]], [0.9])[0][0] == rows[0][0][0]
