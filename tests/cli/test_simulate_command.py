import csv
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from sofa_files import write_sofa
from waves import compute_errors_deg

from auricle import load_array, locate
from auricle.geometry.directions import build_fibonacci_sphere


def read_tree(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


@pytest.fixture
def short_recipe(run_cli):
    Path("short.toml").write_text(
        run_cli("simulate", "any-array", "--print-recipe")[1].replace("seconds = 4.0", "seconds = 0.5")
    )
    return "short.toml"


def test_output_is_independent_of_workers_and_resume(run_cli, short_recipe):
    assert run_cli("simulate", short_recipe, "--out", "one", "--count", 10, "--threads", 1)[0] == 0
    run_cli("simulate", short_recipe, "--out", "two", "--count", 2, "--threads", 2)
    Path("two/00001/00001.wav").rename("two/00001/.auricle-killed.part")
    assert (
        "9 of them are new"
        in run_cli("simulate", short_recipe, "--out", "two", "--count", 10, "--threads", 2)[2]
    )
    assert len(read_tree("one")) == 41
    assert read_tree("one") == read_tree("two")


@pytest.mark.parametrize("array", ["respeaker-usb4", "fuma", "em32"])
def test_located_direction_matches_the_truth(run_cli, array):
    run_cli(
        "simulate",
        "sphere-static",
        "--out",
        "a",
        "--count",
        1,
        "--array",
        array,
        "--rt60",
        0,
        "--snr",
        30,
        "--sources",
        1,
    )
    assert (
        load_array("a/array.json").required_channel_count
        == load_array(array).required_channel_count
        == soundfile.info("a/00000.wav").channels
    )
    (truth,) = csv.DictReader(Path("a/00000.truth.csv").read_text().splitlines())
    (actual,) = locate("a/00000.wav", "a/array.json", static=True)
    assert truth["time_s"] == ""
    assert actual.azimuth_deg == pytest.approx(float(truth["azimuth_deg"]), abs=2)


def test_sofa_file_is_copied_with_the_scenes(run_cli):
    write_sofa(Path("mine.sofa"), build_fibonacci_sphere(400))
    run_cli(
        "simulate",
        "sphere-static",
        "--out",
        "a",
        "--count",
        1,
        "--array",
        "mine.sofa",
        "--rt60",
        0.2,
        "--snr",
        30,
        "--sources",
        1,
    )
    Path("mine.sofa").unlink()
    truth = np.genfromtxt("a/00000.truth.csv", delimiter=",", skip_header=1)[2:]
    assert compute_errors_deg(locate("a/00000.wav", "a/array.json", static=True, sources=1), *truth)[0] < 6


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["pair-moving", "--rt60", 0.05], "no walls give"),
        (["pair-moving", "--speech", "empty"], "empty holds no audio"),
        (["pair-moving", "--speech", "broken"], "a.wav: it cannot be read as audio"),
        (["pair-moving", "--sources", -1], "sources.count"),
        (["typo.toml"], "secnds is unknown; use seconds"),
        (["far.toml"], "outside the room"),
        (["pair"], "pair-moving"),
    ],
)
def test_invalid_input_gives_one_line_and_writes_nothing(run_cli, arguments, cause):
    for directory in ("empty", "broken"):
        Path(directory).mkdir()
    Path("broken/a.wav").write_text("no")
    Path("typo.toml").write_text("secnds = 2")
    Path("far.toml").write_text("[sources]\ndistance_m = 30")
    status, _, messages = run_cli("simulate", *arguments, "--out", "scenes", "--count", 2)
    assert (status, len(messages.splitlines())) == (2, 1)
    assert cause in messages
    assert not Path("scenes").exists()


def test_directory_with_other_content_is_not_modified(run_cli, short_recipe):
    run_cli("simulate", short_recipe, "--out", "a", "--count", 1)
    before = read_tree(".")
    assert "another seed" in run_cli("simulate", short_recipe, "--out", "a", "--count", 2, "--seed", 5)[2]
    assert "holds other files" in run_cli("simulate", short_recipe, "--out", ".", "--count", 2)[2]
    assert read_tree(".") == before


def test_demo_locates_both_talkers(run_cli):
    status, output, _ = run_cli("demo")
    rows = np.array([line.split() for line in output.splitlines()[1:-3]], dtype=float)
    assert status == 0
    assert set(rows[:, 1]) == {1, 2}
    assert np.abs(rows[:, 2] - rows[:, 3]).max() < 5
    assert Path("auricle-demo.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "edit", [{"inverted": [2]}, {"speed_of_sound": 330}, {"baffle": "rigid-sphere"}], ids=str
)
def test_resume_with_edited_array_file_is_refused(run_cli, short_recipe, edit):
    description = {"positions": load_array("circle:4:0.05").positions.tolist()}
    arguments = "simulate", short_recipe, "--out", "a", "--array", "device.json", "--count"
    Path("device.json").write_text(json.dumps(description))
    assert run_cli(*arguments, 1)[0] == 0
    before = read_tree("a")
    Path("device.json").write_text(json.dumps(description | edit))
    assert "another array" in run_cli(*arguments, 2)[2]
    assert read_tree("a") == before
