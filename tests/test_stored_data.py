"""Files that release 0.1.0 wrote still open and give the results that it gave.

The fixtures are synthetic. Never regenerate them with a later version.
"""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from auricle import load_array, locate
from auricle.training.checkpoints import load_checkpoint

FIXTURES = Path(__file__).parent / "fixtures" / "0.1.0"
SCENE_NAMES = {"fa-stateformer": "pair", "mf-amnet": "sphere", "pinna": "device"}


@pytest.fixture(autouse=True)
def _copy_fixtures(run_cli):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)


def read_json(path):
    return json.loads(Path(path).read_text())


def locate_scene(network_name, method):
    directory = Path("scenes", SCENE_NAMES[network_name])
    return locate(
        directory / "00000.wav", directory / "array.json", method=method, sources=1, min_confidence=0
    )


@pytest.mark.parametrize("name", ["device.json", "device.csv", "sphere.json"])
def test_array_file_gives_the_same_response(name):
    response = load_array(f"arrays/{name}").response(1000, [[0.6, 0, 0.8]]).ravel().astype(complex)
    np.testing.assert_allclose(response.view(float), read_json(f"expected/{name}.response.json"), atol=1e-4)


@pytest.mark.parametrize("name", SCENE_NAMES.values())
def test_recipe_renders_the_same_scene(run_cli, name):
    assert run_cli("simulate", f"{name}.toml", "--out", "new", "--count", 1)[0] == 0
    actual, expected = (
        soundfile.read(f"{directory}/00000.wav")[0] for directory in ("new", f"scenes/{name}")
    )
    np.testing.assert_allclose(actual, expected, atol=2 / 32768)
    assert Path("new/00000.truth.csv").read_text() == Path(f"scenes/{name}/00000.truth.csv").read_text()


@pytest.mark.parametrize("name", SCENE_NAMES.values())
def test_simulated_directory_resumes(run_cli, name):
    status, _, messages = run_cli("simulate", f"{name}.toml", "--out", f"scenes/{name}", "--count", 2)
    assert status == 0
    assert "1 of them are new" in messages


def test_labelled_directory_gives_the_same_scores(run_cli):
    actual = json.loads(run_cli("evaluate", "scenes", "--method", "music", "--json")[1])
    assert actual == [pytest.approx(scores, abs=0.05) for scores in read_json("expected/evaluate.json")]


@pytest.mark.parametrize("network_name", SCENE_NAMES)
def test_model_directory_gives_the_same_rows(network_name):
    actual = np.array(list(locate_scene(network_name, f"models/{network_name}")), float)
    expected = np.genfromtxt(f"expected/{network_name}.csv", delimiter=",", skip_header=1)
    np.testing.assert_allclose(actual, expected, atol=0.03)


@pytest.mark.parametrize("network_name", SCENE_NAMES)
def test_model_directory_initializes_training(run_cli, network_name, monkeypatch):
    monkeypatch.setattr("auricle.training.outputs.write_model", lambda *_: None)
    options = "--recipe", f"{SCENE_NAMES[network_name]}.toml", "--init", f"models/{network_name}", "--cpu"
    settings = (
        "--set",
        "schedule.epochs=0.1",
        "--set",
        "schedule.adam_rate=0",
        "--set",
        "schedule.muon_rate=0",
    )
    assert run_cli("train", network_name, *options, *settings, "--out", "run")[0] == 0
    losses = [
        np.genfromtxt(f"{directory}/history.csv", delimiter=",", names=True)["valid_loss"].min()
        for directory in ("run", f"models/{network_name}")
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.15)


def test_checkpoint_resumes_and_exports(run_cli):
    card = Path("models/pinna/card.md").read_text()
    settings = card[card.index("--set") :].splitlines()[0].replace("'", "").split()
    step = load_checkpoint(Path("models/pinna"))["history"]["step"]
    status, _, messages = run_cli(
        "train", "pinna", "--recipe", "device.toml", "--out", "models/pinna", "--cpu", *settings
    )
    assert status == 0
    assert f"from step {step}" in messages
    expected = np.genfromtxt("expected/pinna.csv", delimiter=",", skip_header=1)
    np.testing.assert_allclose(np.array(list(locate_scene("pinna", "models/pinna"))), expected, atol=0.03)


def test_experiment_file_gives_the_same_report(run_cli):
    assert run_cli("reproduce", "experiment.toml", "--budget", 1, "--test-clips", 2, "--threads", 1)[0] == 0
    actual, expected = (
        list(csv.DictReader(Path(directory, "experiment.csv").read_text().splitlines()))
        for directory in ("reproduced", "expected")
    )
    assert [list(row) for row in actual] == [list(row) for row in expected]
    assert [float(row["mean"]) for row in actual] == pytest.approx(
        [float(row["mean"]) for row in expected], abs=0.05
    )
