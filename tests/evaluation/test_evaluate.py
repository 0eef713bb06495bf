import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from waves import RING, TETRAHEDRON, to_unit_vector

from auricle import Tracks, load_array
from auricle.datasets.labels import Truth
from auricle.evaluation.matching import match_tracks
from auricle.evaluation.metrics import compute_scores

SCORER = Path(__file__).parents[2] / "benchmarks" / "yardstick" / "score.py"


def match_rows(array, true, estimated):
    """Match rows of frame, id, azimuth and elevation."""
    true = np.reshape(true, (-1, 4)).T
    estimated = np.reshape(estimated, (-1, 4)).T
    truth = Truth(true[0].astype(int), true[1].astype(int), to_unit_vector(true[2], true[3]), False)
    columns = (
        estimated[0] / 10 + 0.05,
        estimated[1].astype(int),
        estimated[2],
        estimated[3],
        np.ones(estimated.shape[1]),
    )
    return match_tracks(truth, Tracks(*columns, 9.0, "", load_array(array), None))


def test_scores_match_a_manual_calculation():
    true = [(0, 0, 10, 0), (0, 1, 100, 0), (1, 0, 10, 0), (1, 1, 100, 0), (2, 0, 179, 0)]
    estimated = [(0, 1, 13, 0), (0, 2, 108, 0), (1, 1, 22, 0), (2, 3, -177, 0), (2, 4, 0, 0), (3, 3, 5, 0)]
    scores = compute_scores([match_rows(RING, true, estimated)])  # The errors are 3, 8, 12, 180 and 4.
    assert scores == pytest.approx(
        (
            3,
            100 / 3,
            200 / 3,
            200 / 3,
            40,
            60,
            80,
            41.4,
            6526.6**0.5,
            5,
            (89 / 3) ** 0.5,
            20,
            40,
            800 / 11,
            25,
        )
    )


@pytest.mark.parametrize(
    ("array", "true", "estimated", "error"),
    [
        ("pair:0.08", (-40, 0), (43, np.nan), 3),
        ("pair:0.08", (0, 60), (60, np.nan), 0),
        ([[0, 0, 0], [0, 0, 0.1]], (123, 30), (np.nan, 25), 5),
        (RING, (10, 50), (14, 5), 4),
        (TETRAHEDRON, (10, 88), (-170, 88), 4),
    ],
)
def test_error_counts_only_observable_components(array, true, estimated, error):
    assert match_rows(array, [0, 0, *true], [0, 1, *estimated]).errors_deg == pytest.approx([error], abs=1e-5)


def test_empty_input_gives_no_scores():
    assert set(compute_scores([match_rows(RING, [], [])])) == {0, None}


@pytest.mark.parametrize("recipe", ["pair-moving", "circle-moving", "sphere-static"])
def test_command_matches_the_independent_scorer(run_cli, recipe):
    assert run_cli("simulate", recipe, "--out", "set", "--count", 3, "--sources", 2)[0] == 0
    given, found = json.loads(run_cli("evaluate", "set", "--method", "srp-phat", "--json")[1])
    scorer_command = [
        sys.executable,
        SCORER,
        "set",
        "--run",
        f"{shlex.quote(sys.executable)} -m auricle locate --method srp-phat",
    ]
    for actual, flags in ((given, []), (found, ["--detect"])):
        expected = json.loads(subprocess.check_output([*scorer_command, *flags]))
        common_keys = actual.keys() & expected.keys()
        assert len(common_keys) == 5 + len(flags)
        assert {name: actual[name] for name in common_keys} == pytest.approx(
            {name: expected[name] for name in common_keys}, abs=0.02
        )
    assert found["misses"] == pytest.approx(100 - expected["recall15"], abs=0.02)
    assert found["switches"] == pytest.approx(expected["switches_per_100_hits"], abs=0.02)
    table = run_cli("evaluate", "set", "--method", "srp-phat", "--count", "given")[1]
    assert f"Acc10 per frame, % {given['acc10']:.1f}" in " ".join(table.split())
