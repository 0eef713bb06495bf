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

from auricle import InputError, load_array, locate
from auricle.methods.registry import list_classical_methods

for_each_method = pytest.mark.parametrize("method", list_classical_methods())
for_each_plane_wave_method = pytest.mark.parametrize(
    "method", sorted(set(list_classical_methods()) - {"near-field"})
)
PAIR = load_array("pair:0.08").positions


@for_each_method
@settings(max_examples=8)
@given(azimuth=st.floats(-180, 180), elevation=st.floats(-90, 90))
def test_plane_wave_is_located_below_grid_resolution(method, azimuth, elevation):
    samples = add_noise(render_plane_wave(make_bursts(1), TETRAHEDRON, azimuth, elevation))
    count = 1 if method == "intensity" else None  # With spaced microphones it can report an alias.
    tracks = locate(samples, TETRAHEDRON, sample_rate=16000, method=method, sources=count)
    assert_one_source(tracks, azimuth, elevation, tolerance_deg=3 if method == "intensity" else 1.5)


@for_each_plane_wave_method
def test_rigid_sphere(method):
    samples = add_noise(render_sphere_wave(make_bursts(1), load_array("em32").positions, -110, 35))
    assert_one_source(locate(samples, "em32", sample_rate=16000, method=method), -110, 35, tolerance_deg=1)


@for_each_method
def test_flat_array_reports_positive_elevation(method):
    tracks = locate(
        add_noise(render_plane_wave(make_bursts(), RING, -70, 33)), RING, sample_rate=16000, method=method
    )
    assert_one_source(tracks, -70, 33)


@pytest.mark.parametrize(("delay_scale", "tolerance_deg"), [(1, 1.5), (1.3, 2.5)])
def test_azimuth_in_the_array_plane_is_below_grid_resolution(delay_scale, tolerance_deg):
    positions = make_ring(6, 0.046)  # A solid body lengthens the delays.
    for azimuth in np.arange(100, 112, 1.5):
        tracks = locate(
            add_noise(render_plane_wave(make_bursts(0.5), delay_scale * positions, azimuth)),
            positions,
            sample_rate=16000,
        )
        assert np.median(tracks.azimuth_deg[tracks.track == 1]) == pytest.approx(azimuth, abs=tolerance_deg)


def test_intensity_finds_three_sources_in_ambisonics():
    azimuths = [-100, 10, 130]
    gains = np.column_stack([np.ones(3), to_unit_vector(azimuths, 20)[:, [1, 2, 0]]])
    samples = np.column_stack([make_bursts(3, seed) for seed in range(3)]) @ gains
    tracks = locate(
        add_noise(samples), "ambix", sample_rate=16000, method="intensity", static=True, sources=3
    )
    np.testing.assert_allclose(np.sort(tracks.azimuth_deg), azimuths, atol=4)


@pytest.mark.parametrize("method", [name for name in list_classical_methods() if name != "intensity"])
def test_three_sources_are_counted(method):
    positions = make_ring(6, 0.046)
    azimuths = [-100, 10, 130]
    samples = sum(
        render_plane_wave(make_bursts(3, seed), positions, azimuth, 20)
        for seed, azimuth in enumerate(azimuths)
    )
    tracks = locate(add_noise(samples), positions, sample_rate=16000, method=method, static=True)
    np.testing.assert_allclose(np.sort(tracks.azimuth_deg), azimuths, atol=4)


@pytest.mark.parametrize("count", [2, 3])
def test_music_returns_the_requested_peaks_from_two_microphones(count):
    samples = add_noise(
        render_plane_wave(make_bursts(3, 1), PAIR, 50) + render_plane_wave(make_bursts(3, 2), PAIR, 120)
    )
    tracks = locate(samples, PAIR, sample_rate=16000, method="music", sources=count, min_confidence=0)
    assert len(tracks) == 30 * count
    for azimuth in (50, 120):
        assert (compute_errors_deg(tracks, azimuth).reshape(30, count).min(axis=1) < 4).mean() > 0.9


@for_each_method
def test_pure_tone_is_located(method):
    tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    tracks = locate(
        render_plane_wave(tone, PAIR, 60), PAIR, sample_rate=16000, method=method, sources=1, min_confidence=0
    )
    assert len(tracks) == 10
    assert np.isfinite(tracks.confidence).all()
    assert np.median(compute_errors_deg(tracks, 60)) < 6


@for_each_plane_wave_method
@pytest.mark.parametrize(("samples", "rows"), [(10, 0), (900, 1), (2000, 1)])
def test_fewer_spectra_than_microphones(method, samples, rows):
    audio = np.random.default_rng(0).normal(size=(samples, 32))
    tracks = locate(audio, "em32", sample_rate=16000, method=method, sources=1, min_confidence=0)
    assert np.isfinite([tracks.azimuth_deg, tracks.elevation_deg, tracks.confidence]).all()
    assert len(tracks) == rows


def test_stationary_noise_source_is_located():
    stationary = np.random.default_rng(0).normal(0, 0.1, 32000)
    assert_one_source(
        locate(add_noise(render_plane_wave(stationary, TETRAHEDRON, 15, 5)), TETRAHEDRON, sample_rate=16000),
        15,
        5,
    )


@pytest.mark.parametrize(
    "positions", [[[-1.4, 0, 0], [1.4, 0, 0]], 12 * TETRAHEDRON, make_ring(128, 0.3), make_ring(3, 0.01)]
)
def test_extreme_array_sizes(positions):
    elevation = 0 if len(positions) == 2 else 40
    samples = add_noise(render_plane_wave(make_bursts(1), positions, 35, elevation), 1e-5)
    assert_one_source(locate(samples, positions, sample_rate=16000), 35, elevation)


def test_band_selects_between_sources():
    low, high = (
        signal.sosfilt(signal.butter(10, 2500, kind, fs=16000, output="sos"), make_bursts(2, seed))
        for seed, kind in enumerate(["low", "high"])
    )
    samples = add_noise(render_plane_wave(low, TETRAHEDRON, 20) + render_plane_wave(high, TETRAHEDRON, -90))
    assert_one_source(locate(samples, TETRAHEDRON, sample_rate=16000, band=(300, 1800)), 20)
    assert_one_source(locate(samples, TETRAHEDRON, sample_rate=16000, band=(3500, 7000)), -90)


def test_gcc_phat_refuses_ambisonics_and_suggests_a_method():
    with pytest.raises(InputError, match="use srp-phat"):
        locate(np.outer(make_bursts(), [1, 0, 0, 1]), "ambix", sample_rate=16000, method="gcc-phat")
