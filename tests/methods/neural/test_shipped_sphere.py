import numpy as np
import pytest
import torch
from scipy import special
from waves import add_noise, assert_one_source, compute_errors_deg, make_bursts, render_sphere_wave

from auricle import InputError, load_array, locate
from auricle.methods.neural.sessions import open_session
from auricle.model_store import SHIPPED_MODELS, WEIGHTS_FILE, read_model
from auricle.nn.registry import find_network_spec
from auricle.nn.weights import load_weights

NAME = "mf-amnet"
EM32 = load_array("em32")


def locate_samples(sound, array=EM32, **options):
    return locate(sound, array, sample_rate=16000, method=NAME, **options)


def test_graph_matches_pytorch():
    model = read_model(SHIPPED_MODELS[NAME])
    spec = find_network_spec(NAME)
    network = spec.build(spec.config).eval()
    load_weights(network, model.directory / WEIGHTS_FILE)
    sound = sum(render_sphere_wave(make_bursts(0.5, seed), EM32.positions, 100 * seed, 20) for seed in (0, 1))
    features = spec.input.compute_features(EM32, sound.T.astype("f"))[None]
    (actual,) = open_session(model, 1).run(None, {"features": features})
    expected = network(torch.from_numpy(features)).detach().numpy()
    assert (
        np.degrees(np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max() < 0.1
    )


@pytest.mark.parametrize("array", ["em32", "zylia-zm1"])
@pytest.mark.parametrize("options", [{}, {"static": True}, {"causal": True}], ids=str)
def test_plane_wave_on_a_sphere(array, options):
    sound = add_noise(render_sphere_wave(make_bursts(1), load_array(array).positions, -130, 25))
    assert_one_source(locate_samples(sound, array, **options), -130, 25, tolerance_deg=7)


def test_third_order_ambisonics():
    azimuth, elevation = np.radians([40, -20])
    gains = [
        (-1) ** m
        * np.sqrt((2 - (m == 0)) * special.factorial(n - abs(m)) / special.factorial(n + abs(m)))
        * special.lpmv(abs(m), n, np.sin(elevation))
        * (np.cos(m * azimuth) if m >= 0 else np.sin(-m * azimuth))
        for n in range(4)
        for m in range(-n, n + 1)
    ]
    assert_one_source(
        locate_samples(add_noise(np.outer(make_bursts(1), gains)), "ambix"), 40, -20, tolerance_deg=7
    )


def test_two_sources():
    directions = (30, 0), (-100, 40)
    sound = sum(
        render_sphere_wave(make_bursts(1, seed), EM32.positions, *direction)
        for seed, direction in enumerate(directions)
    )
    tracks = locate_samples(add_noise(sound), static=True)
    assert len(tracks) == 2
    assert max(compute_errors_deg(tracks, *direction).min() for direction in directions) < 10


def test_noise_and_silence_give_no_rows():
    noise = np.random.default_rng(0).normal(size=(16000, 32))
    assert not len(locate_samples(np.concatenate([0 * noise, noise, 0 * noise])))


def test_unsupported_array_error_suggests_a_method():
    with pytest.raises(InputError, match=r"order 3 or more.*use the method pinna"):
        locate_samples(np.ones((1600, 4)), "circle:4:0.04")
