"""The PyTorch module, its ONNX graph and the Numba kernels compute the same maps."""

import json
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from waves import RING, TETRAHEDRON, add_noise, make_bursts, make_ring, render_plane_wave

from auricle import InputError, load_array, locate
from auricle.features.bands import BAND_EDGES
from auricle.features.steered import SteeredExtractor
from auricle.geometry.encoding import compute_diffuse_covariance, compute_whitening_matrix
from auricle.methods.neural.pinna.compiled.network import CompiledNetwork
from auricle.methods.neural.pinna.graph import GraphNetwork
from auricle.model_store import SHIPPED_MODELS, WEIGHTS_FILE, Model, ModelDescription, read_model
from auricle.nn.models.pinna.network import Config, Pinna
from auricle.nn.registry import PINNA_V1_SPEC, find_network_spec
from auricle.nn.weights import load_weights, serialize_weights
from auricle.training.batches import Batch
from auricle.training.clips import Clip

EXTRACTOR = SteeredExtractor()
V1_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "0.1.0" / "models" / "pinna"


def load_network(directory, **changes):
    model = read_model(directory)
    spec = PINNA_V1_SPEC if directory == V1_DIRECTORY else find_network_spec(model.description.network)
    network = spec.build(replace(spec.config, **model.config | changes)).eval().requires_grad_(False)
    load_weights(network, directory / WEIGHTS_FILE)
    return network


def make_clip(positions, frame_count):
    array = load_array(positions)
    sound = add_noise(render_plane_wave(make_bursts(frame_count / 10), array.positions, 50, 20), 0.01)
    features = EXTRACTOR.compute_features(array, sound.T.astype("f"), (200, 7000))
    return Clip(features, np.zeros(1), EXTRACTOR.compute_constants(array), 0)


def compute_pytorch_maps(network, clips, causal=False):
    batch = Batch.from_clips(clips)
    outputs = network(
        batch.features, **batch.constants, noncausal_mask=torch.full([len(clips)], 1.0 - causal)
    )
    speech = [] if outputs.speech_logits is None else [outputs.speech_logits.sigmoid()]
    return torch.stack([outputs.log_counts.exp(), *speech], 1).detach().numpy()


def compute_stream_maps(stream, clip, causal):
    """Feed the frames and a silent one, with 1 frame of lookahead if `causal` is set, else with all."""
    frames = np.split(np.concatenate([clip.features, 0 * clip.features[:8]]), len(clip.features) // 8 + 1)
    calls = [np.concatenate(frames[:2]), *frames[2:]]
    counts = [1] * len(calls) if causal else [0] * (len(calls) - 1) + [len(calls)]
    outputs = [stream.process(features, count) for features, count in zip(calls, counts)]
    return [np.concatenate(parts) for parts in zip(*outputs) if parts[0] is not None]


@pytest.mark.parametrize("name", ["pinna", "pinna-large"])
def test_parameter_count_matches_the_manifest(name):
    directory = SHIPPED_MODELS[name]
    assert load_network(directory).parameter_count == read_model(directory).description.parameters < 1.2e6


@pytest.mark.parametrize(("causal", "frame_count"), [(True, 20), (False, 12), (False, 1), (True, 1)])
@pytest.mark.parametrize(
    ("name", "positions"), [("pinna", RING), ("pinna", TETRAHEDRON), ("pinna-large", RING[::2])]
)
def test_kernels_and_graph_match_pytorch(name, positions, causal, frame_count):
    model = read_model(SHIPPED_MODELS[name])
    clip = make_clip(positions, frame_count)
    (expected,) = compute_pytorch_maps(load_network(model.directory), [clip], causal)
    for stream in (CompiledNetwork(model, clip.constants, 21), GraphNetwork(model, clip.constants, 1)):
        np.testing.assert_allclose(compute_stream_maps(stream, clip, causal), expected, atol=2e-4)


@pytest.mark.parametrize("causal", [False, True])
def test_graph_of_the_first_release_matches_pytorch(causal):
    clip = make_clip(RING, 6)
    (expected,) = compute_pytorch_maps(load_network(V1_DIRECTORY), [clip], causal)
    actual = compute_stream_maps(GraphNetwork(read_model(V1_DIRECTORY), clip.constants, 1), clip, causal)
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


def test_kernels_support_sizes_that_fill_no_tile(tmp_path):
    torch.manual_seed(0)
    config = Config(3, 5, 7, 4, 3, 3, 13, 2, 1)
    (tmp_path / WEIGHTS_FILE).write_bytes(serialize_weights(network := Pinna(config)))
    load_weights(network, tmp_path / WEIGHTS_FILE)
    clip = make_clip(make_ring(3, 0.04), 7)
    stream = CompiledNetwork(Model(tmp_path, ModelDescription(), asdict(config)), clip.constants, 8)
    (expected,) = compute_pytorch_maps(network, [clip])
    np.testing.assert_allclose(compute_stream_maps(stream, clip, False), expected, rtol=1e-3)


@pytest.mark.parametrize("key", ["map_channels", "fine_channels", "mask_count", "causal_blocks"])
def test_config_that_contradicts_the_weights_is_refused(tmp_path, key):
    shutil.copytree(SHIPPED_MODELS["pinna"], tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["config"][key] *= 2
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="do not match its config"):
        locate(np.ones((1600, len(RING))), RING, sample_rate=16000, method=tmp_path)


def test_patches_hold_the_principal_eigenpair():
    array = load_array(RING)
    sound = add_noise(render_plane_wave(make_bursts(0.2), RING, 50), 1e-3)
    spectra = EXTRACTOR.create_stft(array).push(sound.T.astype("f"))
    patches = EXTRACTOR.compute_tf_patches(array, spectra, (0, np.inf)).view(np.complex64)[5, ..., 0]
    whitening = compute_whitening_matrix(compute_diffuse_covariance(array, EXTRACTOR.frequencies_hz))
    for patch, matrix, start, stop in zip(patches, whitening, BAND_EDGES, BAND_EDGES[1:]):
        white = matrix @ spectra[:, 5, start:stop]
        values, vectors = np.linalg.eigh(white @ white.conj().T / (stop - start))
        assert abs(np.vdot(vectors[:, -1], patch[1:])) ** 2 == pytest.approx(values[-1], rel=0.02)
        assert np.vdot(patch, patch).real == pytest.approx(values.sum(), rel=1e-4)


def test_padding_in_a_batch_does_not_affect_the_output():
    network = load_network(SHIPPED_MODELS["pinna"])
    clips = [make_clip(make_ring(count, 0.04), 5) for count in (3, 6)]
    alone = compute_pytorch_maps(network, clips[:1])
    np.testing.assert_allclose(compute_pytorch_maps(network, clips)[:1], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("directory", "changes"),
    [
        (SHIPPED_MODELS["pinna"], {"second_pass_layers": 3}),
        (V1_DIRECTORY, {"cell_channels": 8, "cell_layers": 2, "second_layers": 2}),
    ],
)
def test_grown_network_initially_computes_the_same_output(directory, changes):
    clips = [make_clip(RING, 4)]
    expected = compute_pytorch_maps(load_network(directory), clips)
    np.testing.assert_allclose(
        compute_pytorch_maps(load_network(directory, **changes), clips), expected, atol=1e-5
    )
