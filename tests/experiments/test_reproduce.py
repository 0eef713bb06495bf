import csv
import shutil
import subprocess
import sys
from pathlib import Path

import corpora
import numpy as np
import pytest

from auricle.evaluation.matching import Matches
from auricle.evaluation.statistics import (
    compute_bootstrap_intervals,
    compute_paired_p_value,
    compute_student_interval,
)
from auricle.experiments.definition import list_built_in_experiments, load_experiment
from auricle.experiments.store import ExperimentStore, Repeat
from auricle.methods.registry import find_method
from auricle.simulation import Scenes
from auricle.simulation.recipe import load_recipe_with_overrides
from auricle.training.budget import Budget
from auricle.training.hardware import Hardware

EXAMPLES = Path(__file__).parents[2] / "examples"
SWEEP = """recipe = "pair-moving"
measures = ["acc10"]
reference = "mine"
test.seconds = 0.5
conditions = [
    { axis = "SNR", label = "-5", test.noise.snr_db = -5 },
    { axis = "SNR", label = "9", test.noise.snr_db = 9 },
]
rows = [
    { label = "mine", network = "my_network.py" },
    { label = "=a|$b", method = "music", paper = [[12.5], [-1]] },
]
"""
LOCATA = """recipe = "pair-moving"
channels = [9, 6]
conditions = [{ label = "task 3", locata = ["eval", "task3", "dicit"] }]
rows = [{ label = "mine", network = "my_network.py", fine_tune = "dev" }, { label = "M", method = "music" }]
"""


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_concurrent_jobs_train_a_shared_run_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    rows = ", ".join(f'{{ label = "{label}", network = "my_network.py" }}' for label in "ab")
    Path("twice.toml").write_text(f'recipe = "pair-moving"\nrows = [{rows}]')
    options = "--budget", "0.02", "--test-clips", "1", "--jobs", "2"
    process = subprocess.run(
        [sys.executable, "-m", "auricle", "reproduce", "twice.toml", *options],
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stderr.count("training") == 1


def test_set_overrides_training_and_is_reported(run_cli, monkeypatch):
    monkeypatch.setattr(ExperimentStore, "prepare_method", lambda *_: "music")
    plans = []
    build_plan = ExperimentStore.build_plan
    monkeypatch.setattr(
        ExperimentStore, "build_plan", lambda *arguments: plans.append(build_plan(*arguments)) or plans[-1]
    )
    options = "--budget", "1", "--test-clips", "1", "--set", "schedule.batch=2", "--set", "model.kernel=7"
    status, text, _ = run_cli("reproduce", "pair-ablation-shift", *options)
    assert status == 0
    assert "schedule.batch=2" in text
    assert [(plan.schedule.batch, plan.config.kernel) for plan in plans] == [
        (2, kernel) for kernel in (31, 21, 15, 31, 7)
    ]


def test_example_runs_and_experiments_share_runs(run_cli):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("sweep.toml").write_text(SWEEP)
    Path("real.toml").write_text(LOCATA)
    budget = "--budget", "0.02", "--threads", "1", "--test-clips", "2"
    status, text, _ = run_cli("reproduce", "my_comparison.toml", *budget)
    assert status == 0
    assert "0.02 minutes" in text
    assert text.startswith(Path("reproduced/my_comparison.md").read_text())
    figures = {(row["row"], row["measure"]): row for row in read_csv_rows("reproduced/my_comparison.csv")}
    multiply_adds = 10 * (1024 * 128 + 6 * 128**2)
    assert float(figures["mine", "gflops"]["mean"]) == pytest.approx(2e-9 * multiply_adds, rel=0.3)
    assert float(figures["mine", "mae"]["audio_hours"]) > 0
    assert "testing" not in run_cli("reproduce", "my_comparison.toml", *budget)[2]

    status, text, messages = run_cli("reproduce", "sweep.toml", *budget, "--seeds", "2")
    assert status == 0
    assert messages.count("training") == 1
    assert r"| =a\|$b |" in text
    assert "(12.5)" in text
    trained_row, _, method_row, _ = read_csv_rows("reproduced/sweep.csv")
    assert len(trained_row["repeats"].split()) == 2
    assert (method_row["row"], method_row["condition"]) == ("'=a|$b", "-5")
    assert 0 <= float(trained_row["low"]) <= float(trained_row["high"]) <= 100

    assert "--locata" in run_cli("reproduce", "real.toml", *budget)[2]
    for half in ("dev", "eval"):
        corpora.write_locata(Path("corpus"), "dicit", 3, half, duration_s=9 if half == "dev" else 1)
    status, _, messages = run_cli("reproduce", "real.toml", *budget, "--locata", "corpus")
    assert status == 0
    assert messages.count("training") == 1
    assert Path("reproduced/real-tracks.png").exists()
    assert float(read_csv_rows("reproduced/real.csv")[-1]["mean"]) < 2  # MUSIC's MAE


def test_cross_validation_uses_disjoint_halves(run_cli):
    recipe = load_recipe_with_overrides("pair-moving", {"seconds": 0.2, "count.train": 6})
    halves = [
        [scene.audio.tobytes() for scene in Scenes(recipe, split="train", half=(3, half))] for half in (0, 1)
    ]
    assert sorted(halves[0] + halves[1]) == sorted(
        scene.audio.tobytes() for scene in Scenes(recipe, split="train")
    )
    Path("folds.toml").write_text(
        'recipe = "pair-moving"\ntest.seconds = 0.3\ncross_validation = true\n'
        'rows = [{label = "M", method = "music"}]'
    )
    assert run_cli("reproduce", "folds.toml", "--budget", "1", "--test-clips", "1", "--threads", "1")[0] == 0
    assert len(set(read_csv_rows("reproduced/folds.csv")[-1]["repeats"].split())) > 5


@pytest.mark.parametrize("name", list_built_in_experiments())
@pytest.mark.parametrize("minutes", [None, 1])
def test_built_in_experiments_are_valid(name, minutes):
    experiment = load_experiment(name)
    store = ExperimentStore(Path(), Budget(minutes), None, None, None, Hardware(1), print)
    for row in experiment.rows:
        assert find_method(row.method) if row.method else store.build_plan(experiment, row, Repeat(0))
    for condition in experiment.conditions:
        assert load_recipe_with_overrides(experiment.recipe, experiment.test | condition.test)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("[12.5], [-1]", "[12.5]"), "a paper's figure for each"),
        (("acc10", "acc11"), "measures from among"),
        (("my_network.py", "resnet"), "'resnet' is unknown"),
        (("music", "crnn-r"), "comes without weights"),
        (("test.seconds", "tests.seconds"), "tests is unknown"),
        (("rows = [", "rows = [3,"), "must be a section"),
    ],
)
def test_invalid_file_is_refused_before_training(run_cli, change, cause):
    shutil.copy(EXAMPLES / "my_network.py", ".")
    Path("bad.toml").write_text(SWEEP.replace(*change))
    status, _, message = run_cli("reproduce", "bad.toml", "--budget", "5")
    assert status == 2
    assert cause in message
    assert not Path("reproduced").exists()


def test_statistics_match_closed_forms():
    assert compute_student_interval(np.array([1.0, 2, 3])) == pytest.approx(
        (2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3
    )
    assert compute_paired_p_value(np.array([11.0, 23]), np.array([10.0, 20])) == pytest.approx(
        1 - 2 * np.arctan(2) / np.pi
    )
    recordings = [Matches(np.full(50, error), np.full(50, error), 50, 0) for error in [1.0, 20.0] * 50]
    assert compute_bootstrap_intervals(recordings)["acc5"] == pytest.approx((50 - 9.8, 50 + 9.8), abs=2)


def test_budget_hours_and_a_changed_source_code(run_cli, monkeypatch):
    shutil.copy(EXAMPLES / "my_network.py", ".")
    Path("sweep.toml").write_text(SWEEP)
    arguments = "reproduce", "sweep.toml", "--budget-hours", "0.004", "--threads", "1", "--test-clips", "1"
    assert "0.004 hours of training audio" in run_cli(*arguments)[1]
    assert float(read_csv_rows("reproduced/sweep.csv")[0]["audio_hours"]) == pytest.approx(0.004, abs=5e-4)
    monkeypatch.setattr("auricle.experiments.store._hash_source_code", lambda: "another version")
    messages = run_cli(*arguments)[2]
    assert (messages.count("training"), messages.count("testing")) == (0, 4)
