import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from waves import (
    RING,
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    render_moving_wave,
    render_plane_wave,
    to_unit_vector,
)

from auricle import Array, AuricleWarning, InputError, Locator, locate
from auricle.config import apply_overrides
from auricle.model_store import SHIPPED_MODELS, read_model
from auricle.nn.registry import find_network_spec
from auricle.nn.weights import load_weights
from auricle.simulation import Scenes

NAME = "fa-stateformer"
PAIR = np.array([[-0.04, 0, 0], [0.04, 0, 0]])


def locate_samples(sound, array=PAIR, rate=16000, method=NAME, **options):
    return locate(sound, array, sample_rate=rate, method=method, **options)


def render_source(azimuth, positions=PAIR, duration_s=1.5, rate=16000):
    return add_noise(render_plane_wave(make_bursts(duration_s, rate=rate), positions, azimuth, rate=rate))


def test_weights_have_the_published_size_and_graph_matches_pytorch():
    model = read_model(SHIPPED_MODELS[NAME])
    spec = find_network_spec(NAME)
    assert apply_overrides(spec.config, model.config) == apply_overrides(
        spec.config, {"dropout": model.config["dropout"]}
    )
    network = spec.build(spec.config).eval()
    load_weights(network, model.directory / "weights.safetensors")
    assert sum(parameter.numel() for parameter in network.parameters()) == model.description.parameters
    features = spec.input.compute_features(
        None, np.diff(Scenes("pair-moving")[1].audio.T, prepend=0).astype("f")
    )[None]
    (actual,) = onnxruntime.InferenceSession(model.directory / "graph.onnx").run(None, {"features": features})
    expected = network(torch.from_numpy(features)).detach().numpy()
    assert (
        np.degrees(np.linalg.norm(actual - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max() < 0.1
    )


@pytest.mark.parametrize("azimuth", [25, 60, 90, 140])
def test_plane_wave_is_located(azimuth):
    assert_one_source(locate_samples(render_source(azimuth)), azimuth, tolerance_deg=4)


@pytest.mark.parametrize(
    "options", [{"static": True}, {"causal": True}, {"band": (300, 4000)}, {"sources": 5}]
)
def test_options(options):
    assert_one_source(locate_samples(render_source(60), **options), 60, tolerance_deg=4)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_other_sample_rates(rate):
    assert_one_source(locate_samples(render_source(120, rate=rate), rate=rate), 120, tolerance_deg=4)


def test_moving_source_is_one_track_and_stream_matches_file():
    azimuth = np.linspace(30, 150, 11 * 16000)
    sound = add_noise(render_moving_wave(make_bursts(11), PAIR, azimuth))
    tracks = locate_samples(sound)
    locator = Locator(PAIR, 16000, method=NAME, causal=False)
    assert tracks.ids == [1]
    assert len(tracks) > 100
    assert compute_errors_deg(tracks, azimuth[(tracks.time_s * 16000).astype(int)]).max() < 7
    frames = [frame for block in np.array_split(sound, 37) for frame in locator.push(block)] + locator.flush()
    assert [row for frame in frames for row in frame.sources] == list(tracks)


def test_noise_hum_tones_and_silence_give_no_rows():
    noise = np.random.default_rng(0).normal(size=(48000, 2))
    assert not len(locate_samples(noise))
    assert not len(
        locate_samples(1e-4 * (noise + 3 * np.sin(2 * np.pi * 50 / 16000 * np.arange(48000))[:, None]))
    )
    with pytest.warns(UserWarning, match="tonal sound near 1000 Hz"):
        assert not len(
            locate_samples(add_noise(render_plane_wave(0.1 * np.sin(0.4 * np.arange(32000)), PAIR, 60)))
        )
    assert locate_samples(np.concatenate([np.zeros((80000, 2)), render_source(60)])).time_s.min() > 5


@pytest.mark.parametrize(
    ("positions", "azimuth"),
    [
        (PAIR[::-1], 50),
        (PAIR[:, [1, 0, 2]], -35),
        (1.04 * PAIR, 40),
        (np.outer([0, 3, 5, 13, 30], [0.01, 0, 0]), 130),
    ],
)
def test_pair_selection_and_orientation(positions, azimuth):
    assert_one_source(locate_samples(render_source(azimuth, positions), positions), azimuth, tolerance_deg=4)


def test_mounted_pair_reports_in_the_world_frame():
    array = Array.from_positions(PAIR, rotation_deg=(30, 0, 0))
    assert_one_source(
        locate_samples(render_source(100, np.outer([-0.04, 0.04], to_unit_vector(30))), array),
        100,
        tolerance_deg=4,
    )


def test_dead_microphone_selects_another_pair():
    line = np.outer(np.arange(5), [0.08, 0, 0])
    with pytest.warns(AuricleWarning, match="channel 3 is silent"):
        assert_one_source(
            locate_samples(render_source(50, line) * [1, 1, 0, 1, 1], line), 50, tolerance_deg=4
        )


def test_pair_from_a_ring_warns_about_ambiguity():
    with pytest.warns(AuricleWarning, match="only channels 1 and 3.*front from back"):
        assert_one_source(locate_samples(render_source(-60, RING), RING), 60, tolerance_deg=4)


@pytest.mark.parametrize(
    ("array", "channels", "suggestion"),
    [("pair:0.1", 2, "pinna"), ("em32", 32, "pinna"), ("pair:2", 2, "near-field")],
)
def test_unsupported_array_error_suggests_a_method(array, channels, suggestion):
    with pytest.raises(InputError, match=f"8 cm apart.*use the method {suggestion}"):
        locate_samples(np.ones((1600, channels)), array)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("weights.safetensors", lambda data: data[:-9], "weights.safetensors is damaged"),
        ("graph.onnx", lambda data: data[::-1], "graph.onnx is damaged"),
        ("graph.onnx", None, "has no graph.onnx"),
        ("model.json", lambda data: data[:50], "damaged or not Auricle's"),
        ("model.json", lambda _: b'{"architectures": ["Bert"]}', "damaged or not Auricle's"),
        ("model.json", lambda data: data.replace(b'"pair"', b'"trio"'), "damaged or not Auricle's"),
        ("model.json", lambda _: b'{"auricle_model": 2}', "newer format 2"),
    ],
)
def test_corrupt_or_foreign_directory_is_refused(tmp_path, name, change, cause):
    directory = shutil.copytree(SHIPPED_MODELS[NAME], tmp_path / "my modèle")
    assert len(locate_samples(render_source(60, duration_s=0.5), method=directory))
    (directory / name).write_bytes(change((directory / name).read_bytes())) if change else (
        directory / name
    ).unlink()
    with pytest.raises(InputError, match=cause):
        locate_samples(render_source(60), method=directory)


def test_command_runs_without_pytorch(tmp_path):
    soundfile.write(tmp_path / "a.wav", render_source(60), 16000)
    program = (
        "import sys; sys.modules.update(torch=None, onnx=None); from auricle.cli.main import main; main()"
    )
    arguments = "locate", tmp_path / "a.wav", "--array", "pair:0.08", "--method", NAME, "--static"
    row = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True).splitlines()[1]
    assert float(row.split(",")[2]) == pytest.approx(60, abs=4)
