"""Each baseline has its published size. A small version overfits a batch, exports and locates."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from waves import (
    add_noise,
    compute_errors_deg,
    make_bursts,
    render_plane_wave,
    render_sphere_wave,
    to_unit_vector,
)

from auricle import load_array, locate
from auricle.config import apply_overrides
from auricle.dsp.framing import FrameBatcher
from auricle.methods.neural.sessions import open_session
from auricle.model_store import GRAPH_FILE, WEIGHTS_FILE, ModelDescription, find_model, write_manifest
from auricle.nn.export import export_graph
from auricle.nn.registry import NETWORK_SPECS, find_network_spec
from auricle.nn.weights import load_weights, serialize_weights
from auricle.training.batches import Batch
from auricle.training.objectives import create_objective
from auricle.training.schedule import TrainingConfig

PUBLISHED = {"crnn-r": 0.7, "resnet-conformer": 4.3, "conbimamba": 2.5, "ipdnet": 1.8, "tf-mamba": 2.0}
SMALL = {
    "crnn-r": {"channels": 4, "width": 16},
    "resnet-conformer": {"channels": [4] * 4, "width": 16, "units": 1, "dropout": 0},
    "conbimamba": {"channels": [4, 4], "width": 16, "units": 1, "kernel": 3, "dropout": 0},
    "ipdnet": {"width": 8, "channels": 8, "dropout": 0},
    "tf-mamba": {"width": 4, "expansions": [1], "per_bin": 1},
    **{
        name: {"channels": [4, 4], "width": 16}
        for name in ("shpm-r", "shpm-cr", "ms", "cv-cnn", "cvraen", "sdl")
    },
    "sadoanet": {"channels": [16, 16], "width": 32},
}
RATES = {"tf-mamba": 0.002, "sadoanet": 0.003}
AZIMUTHS = 50, 120


def count_parameters(spec):
    return sum(parameter.numel() for parameter in spec.build(spec.config).parameters())


@pytest.mark.parametrize(("name", "millions"), PUBLISHED.items())
def test_published_sizes(name, millions):
    assert count_parameters(find_network_spec(name)) == pytest.approx(millions * 1e6, abs=1e5)


def test_model_list_matches_the_networks(run_cli):
    listed_counts = {
        entry["name"]: entry["parameters"] for entry in json.loads(run_cli("models", "--json")[1])
    }
    assert {name: count for name, count in listed_counts.items() if count} == {
        spec.name: count_parameters(spec) for spec in NETWORK_SPECS if spec.objective != "masks"
    }
    assert all(name in run_cli("models")[1] for name in listed_counts)


@pytest.mark.parametrize("name", SMALL)
def test_overfit_export_and_locate(name, tmp_path):
    torch.manual_seed(0)
    spec = find_network_spec(name)
    config = apply_overrides(spec.config, {**SMALL[name], "tracks": 1})
    frames = spec.window_frames or 2
    array, wave = (
        (load_array("em32"), render_sphere_wave)
        if spec.window_frames
        else (load_array("pair:0.08"), render_plane_wave)
    )
    sounds = [add_noise(wave(make_bursts(frames / 10), array.positions, azimuth)) for azimuth in AZIMUTHS]
    batches = (
        FrameBatcher(16000, array.microphone_count, frames).push(sound.astype("f"))[0] for sound in sounds
    )
    features = torch.from_numpy(
        np.stack([spec.input.compute_features(array, samples) for samples in batches])
    )
    targets = torch.tensor(to_unit_vector(AZIMUTHS)).float()[:, None, None]
    batch = Batch(features, targets.expand(-1, 1 if spec.window_frames else frames, -1, -1), {})
    network = spec.build(config)
    objective = create_objective(spec, network, TrainingConfig(heat_weight=0), spec.input, batch)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for step in range(70):
        objective.train(step < 45)
        optimizer.param_groups[0]["lr"] = RATES.get(name, 0.02) * (1 - step / 70)
        optimizer.zero_grad()
        objective([batch])[0].backward()
        optimizer.step()

    (tmp_path / WEIGHTS_FILE).write_bytes(weights := serialize_weights(network))
    example = features[:1] if spec.window_frames else features[:1].repeat(1, 4, 1, 1, 1)
    (tmp_path / GRAPH_FILE).write_bytes(export_graph(spec, network, {"features": example}, weights))
    write_manifest(
        tmp_path, ModelDescription(name, 1, spec.input, frames, not spec.window_frames), asdict(config)
    )
    for sound, azimuth in zip(sounds, AZIMUTHS):
        tracks = locate(sound, array, sample_rate=16000, method=tmp_path, sources=1, min_confidence=0)
        assert len(tracks) == frames
        assert compute_errors_deg(tracks, azimuth).max() < 10
    load_weights(network, tmp_path / WEIGHTS_FILE)
    (vectors,) = open_session(find_model(tmp_path), 1).run(None, {"features": features[1:].numpy()})
    np.testing.assert_allclose(vectors, network(features[1:]).detach(), atol=2e-3)
