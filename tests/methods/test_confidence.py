"""One confidence threshold suppresses false tracks on every array."""

import numpy as np
import pytest
from waves import (
    RING,
    TETRAHEDRON,
    add_noise,
    compute_errors_deg,
    make_bursts,
    make_diffuse_noise,
    make_ring,
    render_plane_wave,
)

from auricle import load_array, locate
from auricle.methods.registry import list_classical_methods

ARRAYS = ["pair:0.04", "pair:0.2", "line:5:0.08", "circle:3:0.02", "circle:8:0.1", "uma16", "em32", "ambix"]


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("method", ["srp-phat", "music", "pinna"])
@pytest.mark.parametrize("mode", [{}, {"static": True}, {"causal": True}], ids=str)
def test_sensor_noise_gives_no_track(name, method, mode):
    noise = np.random.default_rng(1).normal(size=(80000, load_array(name).microphone_count))
    assert len(locate(noise, name, sample_rate=16000, method=method, **mode)) == 0


@pytest.mark.parametrize("method", [*list_classical_methods(), "pinna"])
@pytest.mark.parametrize("positions", [load_array("pair:0.08").positions, make_ring(6, 0.046), TETRAHEDRON])
def test_diffuse_noise_gives_no_track(positions, method):
    assert len(locate(make_diffuse_noise(positions, 80000), positions, sample_rate=16000, method=method)) == 0


@pytest.mark.parametrize("name", ARRAYS[:5])
@pytest.mark.parametrize(("mains_hz", "harmonics"), [(50, 1), (50, 20), (60, 60), (1000, 1)])
@pytest.mark.parametrize("noise", [1e-5, 1e-3])
@pytest.mark.filterwarnings("ignore:no source was found")
def test_common_mode_hum_gives_no_track(name, mains_hz, harmonics, noise):
    times = np.arange(48000) / 16000
    hum = sum(0.01 / n * np.sin(2 * np.pi * n * mains_hz * times + n * n) for n in range(1, harmonics + 1))
    samples = add_noise(np.outer(hum, np.ones(load_array(name).microphone_count)), noise)
    for method in ("pinna", "music"):
        assert len(locate(samples, name, sample_rate=16000, method=method)) == 0


@pytest.mark.parametrize("method", [*list_classical_methods(), "pinna"])
@pytest.mark.parametrize("causal", [False, True])
def test_digital_silence_has_no_rows(method, causal):
    samples = add_noise(render_plane_wave(make_bursts(5), RING, 100, 30))
    samples[:16000] = 0
    samples[32000:48000] = 0
    samples[64000:] = 0
    tracks = locate(samples, RING, sample_rate=16000, method=method, causal=causal)
    assert set(tracks.time_s.astype(int)) == {1, 3}
    assert tracks.ids == [1]
    assert np.abs(tracks.azimuth_deg - 100).max() < 3


@pytest.mark.parametrize("method", ["srp-phat", "pinna"])
def test_single_click_is_located(method):
    click = np.zeros(16000)
    click[8800] = 1
    tracks = locate(
        add_noise(render_plane_wave(click, TETRAHEDRON, -45, 10)),
        TETRAHEDRON,
        sample_rate=16000,
        method=method,
    )
    assert tracks.time_s.tolist() == [0.55]
    assert compute_errors_deg(tracks, -45, 10)[0] < 3
