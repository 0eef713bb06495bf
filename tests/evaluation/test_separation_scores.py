"""Scores of separation and diarisation, and their references."""

import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from auricle import InputError
from auricle.datasets.references import Turn, read_turns
from auricle.evaluation.separation import compute_improvements_db, measure_diarisation_s
from auricle.simulation import Scenes
from auricle.simulation.recipe import load_recipe


def test_improvements_match_the_closed_form():
    first, second = np.random.default_rng(0).normal(size=(2, 200_000))
    second[-100:] = 0
    delayed = (
        np.pad(second, (100, 0))[:-100] + 0.1 * first
    )  # A filter is free for the SDR, but not for the SI-SDR.
    improvements_db = compute_improvements_db(
        np.stack([first, second]), first + second, [delayed, first + 0.1 * second]
    )
    np.testing.assert_allclose(improvements_db[0], 20, atol=0.1)
    assert improvements_db[1, 0] == pytest.approx(20, abs=0.3)
    assert improvements_db[1, 1] < -20


def test_diarisation_counts_misses_false_alarms_and_confusion():
    expected = [Turn(0, 10, "a"), Turn(20, 30, "b")]
    actual = [Turn(0, 6, "x"), Turn(6, 9, "z"), Turn(12, 14, "x"), Turn(20, 30, "y")]
    assert measure_diarisation_s(expected, actual, 30) == pytest.approx((3 + 0.75 + 2, 19))


def test_rttm_variants_give_the_same_turns(tmp_path):
    (tmp_path / "a").write_text(
        "\ufeff;; a comment\r\n\r\nspeaker\tm 1  0,5 2.0 <NA> <NA> Ann <NA> <NA>\r\n", "utf-8"
    )
    assert read_turns(tmp_path / "a") == [Turn(0.5, 2.5, "Ann")]


@given(st.lists(st.sampled_from(["SPEAKER", "1", "-1", "nan", "1e999", "x", "\n", ","]), max_size=12))
def test_any_rttm_is_read_or_refused(tmp_path_factory, words):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.rttm").write_text(" ".join(["SPEAKER", *words]))
    try:
        assert all(0 <= turn.start_s <= turn.end_s < np.inf for turn in read_turns(path))
    except InputError as error:
        assert "line" in str(error)


@pytest.mark.parametrize("moving", [0, 1])
def test_references_hold_the_early_sound_and_leave_the_scene_unchanged(moving):
    overrides = {
        "sources": {"count": 1, "moving": moving},
        "noise": {"snr_db": float("inf")},
        "room": {"rt60_s": 0.6},
    }
    recipe = load_recipe("circle-moving").with_overrides(overrides)
    scene = Scenes(recipe, references=True)[0]
    np.testing.assert_allclose(scene.audio, Scenes(recipe)[0].audio, atol=1e-5)
    late, reflected = (
        np.square(scene.audio[:, 0] - part).sum() for part in (scene.references[0], scene.direct[0, :, 0])
    )
    assert 0.1 * reflected < late < 0.7 * reflected


def test_simulated_references_are_scored(run_cli):
    options = "--count", 1, "--sources", 2, "--rt60", 0.25, "--snr", 25, "--references"
    assert run_cli("simulate", "talkers", "--array", "circle:6:0.046", "--out", "a", *options)[0] == 0
    (scores,) = json.loads(run_cli("evaluate", "a", "--count", "given", "--json")[1])
    assert scores["sdr_improvement_db"] > 6
    assert scores["der"] < 50
    soundfile.write("a/.references/00000.wav", np.ones(100), 16000)
    assert "100 samples" in run_cli("evaluate", "a")[2]
