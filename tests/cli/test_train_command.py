import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from waves import (
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    render_plane_wave,
    render_sphere_wave,
)

from auricle import InputError, Locator, load_array, locate
from auricle.cli.main import run_command
from auricle.cli.train import _parse_setting
from auricle.config import apply_overrides
from auricle.nn.registry import find_network_spec
from auricle.nn.weights import load_weights
from auricle.training import outputs
from auricle.training.checkpoints import load_checkpoint

RECIPE = """seconds = 0.4
count = {train = 64, valid = 8}
room = {rt60_s = 0}
array = {name = "pair:0.06"}
sources = {count = 1, azimuth_deg = [30, 150]}
noise = {kinds = "white", snr_db = 30}
"""
PAIR = [[-0.03, 0, 0], [0.03, 0, 0]]


def format_set_options(**sections):
    pairs = (
        f"{section}.{key}={value}" for section, values in sections.items() for key, value in values.items()
    )
    return [argument for pair in pairs for argument in ("--set", pair)]


TINY = format_set_options(
    model={"channels": "4,8", "bands": 8, "width": 16, "units": 1, "kernel": 3, "dropout": 0}
)


@pytest.fixture(scope="module")
def train_arguments(tmp_path_factory):
    recipe = tmp_path_factory.mktemp("recipe") / "easy.toml"
    recipe.write_text(RECIPE)
    return ["train", "fa-stateformer", "--recipe", str(recipe), "--threads", "1", "--cpu", *TINY]


@pytest.fixture(scope="module")
def trained_directory(train_arguments, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs") / "tiny"
    assert (
        run_command(
            [
                *train_arguments,
                "--out",
                str(directory),
                *format_set_options(schedule={"epochs": 30, "adam_rate": 0.01}),
            ]
        )
        == 0
    )
    return directory


@pytest.fixture
def without_export(monkeypatch):
    """Skip the ONNX export, which is the slowest part of a short run."""
    monkeypatch.setattr(outputs, "write_model", lambda *_: None)


def read_history(directory):
    with Path(directory, "history.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def test_training_reduces_loss_and_the_model_locates(trained_directory):
    records = read_history(trained_directory)
    assert records[-1]["step"] == 240
    assert records[-1]["valid_loss"] < 0.3 * records[0]["valid_loss"]
    assert (trained_directory / "curves.png").read_bytes()[1:4] == b"PNG"
    card = (trained_directory / "card.md").read_text()
    assert "6 cm apart" in card
    assert "| 240 |" in card
    assert str(trained_directory.parent) not in card
    for azimuth in (55, 125):
        sound = add_noise(render_plane_wave(make_bursts(), PAIR, azimuth))
        tracks = locate(sound, PAIR, sample_rate=16000, method=trained_directory, sources=1, min_confidence=0)
        assert np.median(compute_errors_deg(tracks, azimuth)) < 20


@pytest.mark.parametrize("frames", [1, 2, 7, 50])
def test_graph_matches_pytorch_at_any_length(trained_directory, frames):
    spec = find_network_spec("fa-stateformer")
    network = spec.build(
        apply_overrides(spec.config, json.loads((trained_directory / "model.json").read_text())["config"])
    )
    load_weights(network, trained_directory / "weights.safetensors")
    features = spec.input.compute_features(
        None, render_plane_wave(make_bursts(frames / 10), PAIR, 70).T.astype("f")
    )[None]
    (vectors,) = onnxruntime.InferenceSession(trained_directory / "graph.onnx").run(
        None, {"features": features}
    )
    np.testing.assert_allclose(vectors, network.eval()(torch.from_numpy(features)).detach(), atol=1e-4)
    assert b".py" not in (trained_directory / "graph.onnx").read_bytes()


def test_fine_tuning_loads_and_preserves_the_initial_weights(
    run_cli, train_arguments, trained_directory, without_export
):
    run_cli("simulate", train_arguments[3], "--out", "mine", "--count", 12)
    fine_tune_arguments = [
        "train",
        "fa-stateformer",
        "--data",
        "mine",
        "--init",
        trained_directory,
        "--set",
        "schedule.epochs=3",
    ]
    assert run_cli(*fine_tune_arguments, "--out", "tuned")[0] == 0
    assert read_history("tuned")[0]["valid_loss"] < 0.5 * read_history(trained_directory)[0]["valid_loss"]
    assert "would be overwritten" in run_cli(*fine_tune_arguments, "--out", trained_directory)[2]


def test_paper_schedule_validates_each_epoch(run_cli, train_arguments, without_export):
    assert (
        run_cli(*train_arguments, "--out", "run", "--schedule", "paper", "--set", "schedule.epochs=3")[0] == 0
    )
    assert [record["step"] for record in read_history("run")] == [4, 8, 12]
    (adam,) = load_checkpoint(Path("run"))["optimisers"]
    assert adam["param_groups"][0]["lr"] == 0.001


def test_minutes_limit_stops_training(run_cli, train_arguments, without_export):
    assert (
        run_cli(*train_arguments, "--out", "run", "--minutes", 0.01, "--set", "schedule.epochs=1e6")[0] == 0
    )
    assert load_checkpoint(Path("run"))["history"]["seconds"] >= 0.6


def test_killed_run_resumes_to_the_same_weights(run_cli, train_arguments, without_export):
    arguments = [*train_arguments, "--set", "schedule.epochs=6", "--out"]
    with subprocess.Popen(
        [sys.executable, "-m", "auricle", *arguments, "killed"], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (Path("killed/history.csv").exists() and read_history("killed")):
            time.sleep(0.02)
        process.kill()
    assert 0 < load_checkpoint(Path("killed"))["history"]["step"] < 48
    assert "from step" in run_cli(*arguments, "killed")[2]
    run_cli(*arguments, "whole")
    resumed, uninterrupted = (
        load_checkpoint(Path(directory))["objective"] for directory in ("killed", "whole")
    )
    torch.testing.assert_close(resumed, uninterrupted)
    assert "another seed" in run_cli(*arguments, "whole", "--seed", 1)[2]


def test_worker_supports_a_network_file_and_exits_with_its_parent(train_arguments, tmp_path):
    network = Path(__file__).parents[2] / "examples" / "my_network.py"
    options = ["--threads", "4", "--cpu", "--out", tmp_path, *format_set_options(schedule={"epochs": 50})]
    arguments = [sys.executable, "-m", "auricle", "train", network, "--recipe", train_arguments[3], *options]
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    assert any(message.startswith("step") for message in process.stderr)
    process.kill()
    process.communicate(timeout=60)  # The pipe stays open while any worker is alive.
    assert process.returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_ddp_with_two_processes(train_arguments, tmp_path):
    arguments = [*train_arguments, "--set", "schedule.epochs=4", "--devices", "2", "--out", tmp_path / "run"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    environment |= {"SLURM_NTASKS": "1", "SLURM_JOB_NAME": "batch", "SLURM_PROCID": "0"}  # A one-task job.
    process = subprocess.Popen(
        [sys.executable, "-m", "auricle", *arguments],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    try:
        messages = process.communicate(timeout=240)[1]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert (process.returncode, messages.count("the model is in"), messages.count("warning")) == (0, 1, 0), (
        messages
    )
    records = read_history(tmp_path / "run")
    assert records[-1]["step"] == 16  # Half the steps of a single process.
    assert records[-1]["valid_loss"] < records[0]["valid_loss"]
    assert (tmp_path / "run" / "model.json").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "model.widht=8"], "use width"),
        (["--set", "width=8"], "not like model.width"),
        (["--set", "model.width=30"], "multiple of twice"),
        (["--set", "schedule.batch=0"], "from 1 to"),
        (["--minutes", "nan"], "above 0"),
        (["--data", "."], "one or the others"),
        (["--init", "nothing"], "--init nothing is not"),
        (["--recipe", "circle-moving"], "does not give"),
        (["--recipe", "any-array"], "are random"),
    ],
)
def test_invalid_options_are_refused_before_any_write(run_cli, train_arguments, options, cause):
    status, _, message = run_cli(*train_arguments, "--out", "run", *options)
    assert (status, message.count("\n"), Path("run").exists()) == (2, 1, False)
    assert cause in message


def test_directory_with_other_content_is_refused(run_cli, train_arguments, trained_directory):
    shutil.copytree(trained_directory, "model", ignore=shutil.ignore_patterns("checkpoint*"))
    assert "holds other files" in run_cli(*train_arguments, "--out", "model")[2]
    torch.save({"weights": torch.ones(3)}, "model/checkpoint.safetensors")
    assert "damaged or not Auricle's" in run_cli(*train_arguments, "--out", "model")[2]


def test_missing_extra_names_the_install_command(run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning", None)
    status, _, message = run_cli("train", "fa-stateformer", "--out", "run")
    assert status == 2
    assert "lightning" in message
    assert "[train]" in message


def test_mf_amnet_trains_and_locates(run_cli):
    recipe = RECIPE.replace("pair:0.06", "em32").replace("0.4", "0.5").replace("[30, 150]", "[-180, 180]")
    Path("sphere.toml").write_text(recipe.replace("train = 64", "train = 16"))
    model = {"channels": "4,8,8", "width": 16, "attention_mask": "false", "tracks": 1}
    options = format_set_options(
        model=model, schedule={"epochs": 60, "batch": 8, "adam_rate": 0.005, "heat_weight": 1}
    )
    assert run_cli("train", "mf-amnet", "--recipe", "sphere.toml", "--out", "run", "--cpu", *options)[0] == 0
    spec = find_network_spec("mf-amnet")
    em32 = load_array("em32")
    sound = add_noise(render_sphere_wave(make_bursts(1), em32.positions, 70, 30))
    assert_one_source(
        locate(sound, em32, sample_rate=16000, method="run", min_confidence=0.1), 70, 30, tolerance_deg=25
    )
    assert (
        len(locate(sound[:3200], em32, sample_rate=16000, method="run", min_confidence=0, causal=True)) == 2
    )
    assert not len(locate(add_noise(0 * sound), em32, sample_rate=16000, method="run", min_confidence=0.01))

    network = spec.build(
        apply_overrides(spec.config, json.loads(Path("run/model.json").read_text())["config"])
    )
    load_weights(network, Path("run/weights.safetensors"))
    features = spec.input.compute_features(em32, sound[:8000].T.astype("f"))[None]
    (vectors,) = onnxruntime.InferenceSession("run/graph.onnx").run(None, {"features": features})
    np.testing.assert_allclose(vectors, network(torch.from_numpy(features)).detach(), atol=1e-4)

    stream = Locator("ambix", 16000, method="run")
    with pytest.raises(InputError, match=r"order 3 or more.*use the method pinna"):
        stream.push(sound[:, :4])


def test_pinna_generalizes_from_random_arrays(run_cli):
    Path("any.toml").write_text(
        'seconds = 0.4\n[count]\ntrain = 24\nvalid = 4\n[room]\nrt60_s = 0\n[array]\nname = "random"\n'
        "microphones = [2, 5]\naperture_m = 0.08\n[sources]\ncount = 1\n[noise]\nsnr_db = 30\n"
    )
    model = {
        "fine_channels": 4,
        "mid_channels": 8,
        "context_channels": 8,
        "map_channels": 16,
        "bidirectional_blocks": 1,
    }
    options = format_set_options(model=model, schedule={"epochs": 10, "batch": 2, "adam_rate": 0.01})
    assert run_cli("train", "pinna", "--recipe", "any.toml", "--out", "run", "--cpu", *options)[0] == 0
    ring = load_array("circle:7:0.04")
    sound = add_noise(render_plane_wave(make_bursts(1), ring.positions, 70))
    tracks = locate(sound, ring, sample_rate=16000, method="run", sources=1, min_confidence=0)
    assert np.median(np.abs(tracks.azimuth_deg - 70)) < 5


def test_resume_with_edited_array_file_is_refused(run_cli, train_arguments, without_export):
    arguments = (
        *train_arguments,
        "--out",
        "run",
        "--set",
        "recipe.array.name=a.json",
        "--set",
        "schedule.epochs=0.1",
    )
    Path("a.json").write_text(json.dumps({"positions": PAIR}))
    assert run_cli(*arguments)[0] == 0
    Path("a.json").write_text(json.dumps({"positions": PAIR[::-1]}))
    assert "another array" in run_cli(*arguments)[2]


def test_quoted_setting_keeps_its_case():
    assert _parse_setting('Recipe.array.name="Mine.json"') == ("recipe.array.name", "Mine.json")
    assert _parse_setting("model.shift=False") == ("model.shift", False)
