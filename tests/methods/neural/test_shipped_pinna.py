import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from waves import (
    RING,
    TETRAHEDRON,
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    make_ring,
    render_plane_wave,
    render_sphere_wave,
    to_unit_vector,
)

from auricle import InputError, Locator, load_array, locate
from auricle.simulation.voice import synthesize_voice

NAME = "pinna"
TIMES = np.arange(32000) / 16000


def locate_samples(sound, array, **options):
    return locate(sound, array, sample_rate=16000, method=NAME, **options)


def make_voice(duration_s=2, seed=0):
    sound = synthesize_voice(round(16000 * duration_s), np.random.default_rng(seed))
    return 0.05 * sound / sound.std()


def test_stream_latency_is_150_ms():
    locator = Locator(RING, 16000, method=NAME)
    sound = add_noise(render_plane_wave(make_bursts(0.6), RING, 50))
    times = [[frame.time_s for frame in locator.push(block)] for block in np.split(sound, 6)]
    assert times == [[], [0.05], [0.15], [0.25], [0.35], [0.45]]


@settings(max_examples=12)
@given(seed=st.integers(0, 1000), count=st.integers(2, 9), axes=st.integers(1, 3))
def test_output_is_invariant_to_channel_order_and_level(seed, count, axes):
    rng = np.random.default_rng(seed)
    positions = rng.permuted(np.tile(np.linspace(-0.06, 0.06, count), (3, 1)), axis=1).T * (
        np.arange(3) < axes
    )
    sound = add_noise(render_plane_wave(make_bursts(0.8), positions, 70, 25), 0.003)
    order = rng.permutation(count)
    first = locate_samples(sound, positions)
    second = locate_samples(1e-4 * sound[:, order], positions[order])
    assert len(first) == len(second) > 4
    for name in ("azimuth_deg", "elevation_deg", "confidence"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), atol=0.05)


@pytest.mark.parametrize("aperture", [0.03, 0.2, 1.0])
@pytest.mark.parametrize("count", [2, 5, 64])
def test_array_sizes(aperture, count):
    positions = np.random.default_rng(count).uniform(-1, 1, (count, 3)) if count > 2 else make_ring(2, 1)
    positions *= aperture / np.linalg.norm(positions[:, None] - positions, axis=2).max()
    elevation = 20 * (count > 2)
    sound = add_noise(render_plane_wave(make_voice(), positions, 115, elevation))
    assert_one_source(locate_samples(sound, positions), 115, elevation, 1)


def test_three_talkers_are_counted():
    directions = [(20, 0), (140, 30), (-100, -20)]
    sound = sum(
        render_plane_wave(make_voice(3, seed), TETRAHEDRON, *direction)
        for seed, direction in enumerate(directions)
    )
    tracks = locate_samples(add_noise(sound), TETRAHEDRON)
    errors = np.array([compute_errors_deg(tracks, *direction) for direction in directions])
    assert tracks.ids == [1, 2, 3]
    assert errors.min(axis=0).max() < 8
    assert (errors < 5).sum(axis=1).min() > 15


@pytest.mark.parametrize(
    "sound",
    [
        np.random.default_rng(1).normal(size=32000),
        np.random.default_rng(1).normal(size=32000) * 6 * np.exp(-150 * ((TIMES + 0.17) % 0.5)),
        np.sign(np.sin(2 * np.pi * 800 * TIMES + 0.1)) * (TIMES % 0.5 < 0.3),
        np.sin(2 * np.pi * (900 * TIMES + 30 * np.sin(2 * np.pi * 2 * TIMES))),
    ],
    ids=["hiss", "claps", "alarm", "siren"],
)
def test_non_speech_sounds_are_located(sound):
    tracks = locate_samples(
        add_noise(render_plane_wave(0.05 * sound, TETRAHEDRON, -40, 10), 1e-3), TETRAHEDRON
    )
    assert tracks.ids == [1]
    assert len(tracks) >= 4
    assert compute_errors_deg(tracks, -40, 10).max() < 5


@pytest.mark.parametrize(("count", "radius"), [(4, 0.032), (6, 0.046), (8, 0.06)])
def test_ring_on_a_solid_body_is_located_from_nominal_positions(count, radius):
    for azimuth in (-150, 12, 77):
        tracks = locate_samples(
            add_noise(render_sphere_wave(make_voice(1.5), make_ring(count, radius), azimuth, 10)),
            make_ring(count, radius),
        )
        assert tracks.ids == [1]
        assert np.abs(tracks.azimuth_deg - azimuth).max() < 10


def test_accuracy_is_stable_over_minutes():
    sound = np.tile(add_noise(render_plane_wave(make_voice(3), RING[::2], 60), 0.01), (40, 1))
    tracks = locate_samples(sound, RING[::2])
    early = tracks.time_s < 6
    late = tracks.time_s > 114
    assert tracks.ids == [1]
    assert abs(late.sum() - early.sum()) < 8
    assert np.abs(to_unit_vector(tracks.azimuth_deg[late]) - to_unit_vector(60)).max() < 0.05


@pytest.mark.parametrize(
    ("array", "azimuth", "elevation"),
    [
        ("pair:0.08", 0, 0),
        ("pair:0.08", 180, 0),
        ("line:4:0.04", 8, 0),
        ("pair:0.08", 71, 0),
        ("circle:4:0.032", 33, 0),
        ("circle:6:0.046", -104, 12),
        ("circle:6:0.046", 15, 83),
        (TETRAHEDRON, 33, -20),
    ],
)
def test_clean_plane_wave_is_within_half_a_degree(array, azimuth, elevation):
    sound = add_noise(render_plane_wave(make_bursts(2), load_array(array).positions, azimuth, elevation))
    for static in (False, True):
        errors_deg = compute_errors_deg(locate_samples(sound, array, static=static), azimuth, elevation)
        assert np.percentile(errors_deg, 90) < 0.5


@pytest.mark.parametrize("sample_rate", [16000, 48000])
def test_level_is_the_rms_of_each_source(sample_rate):
    sections = signal.butter(4, [300, 6000], "band", fs=16000, output="sos")
    noise = signal.sosfilt(sections, np.random.default_rng(0).normal(size=32000))
    sound = add_noise(render_plane_wave(0.1 * noise / noise.std(), RING, 50))
    sound = signal.resample_poly(sound, sample_rate // 16000, 1)
    for static in (False, True):
        tracks = locate(sound, RING, sample_rate=sample_rate, static=static)
        assert np.median(tracks.level_db) == pytest.approx(-20, abs=0.5)


def test_level_separates_simultaneous_sources():
    voices = make_voice(3, 0), 0.3 * make_voice(3, 1)
    sound = render_plane_wave(voices[0], RING, 20) + render_plane_wave(voices[1], RING, 140)
    tracks = locate_samples(add_noise(sound), RING)
    for voice, azimuth in zip(voices, (20, 140)):
        is_own = compute_errors_deg(tracks, azimuth, 0) < 15
        expected_db = 10 * np.log10(np.square(voice).reshape(-1, 1600).mean(axis=1) + 1e-12)
        errors_db = tracks.level_db[is_own] - expected_db[(10 * tracks.time_s[is_own]).astype(int)]
        assert abs(np.median(errors_db)) < 3


def test_speech_only_keeps_the_talker_and_drops_the_hiss():
    hiss = 0.02 * np.random.default_rng(0).normal(size=48000)
    sound = add_noise(render_plane_wave(make_voice(3), RING, 20) + render_plane_wave(hiss, RING, 140))
    tracks = locate_samples(sound, RING)
    is_talker = compute_errors_deg(tracks, 20, 0) < 15
    assert np.median(tracks.speech_probability[~is_talker]) < 0.2
    assert np.median(tracks.speech_probability[is_talker]) > 0.8
    for options in ({}, {"sources": 1}, {"static": True}, {"causal": True}):
        kept = locate_samples(sound, RING, speech_only=True, **options)
        assert compute_errors_deg(kept, 20, 0).max() < 15
        assert len(kept) >= (1 if "static" in options else 0.8 * is_talker.sum())


def test_method_without_speech_output_has_empty_details_and_refuses_speech_only():
    sound = add_noise(render_plane_wave(make_voice(), RING, 20))
    tracks = locate(sound, RING, sample_rate=16000, method="music")
    assert len(tracks)
    assert all(line.endswith(",,\n") for line in list(tracks.format_text(details=True))[1:])
    with pytest.raises(InputError, match="music cannot tell speech"):
        locate(sound, RING, sample_rate=16000, method="music", speech_only=True)
