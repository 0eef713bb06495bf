import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from waves import RING

HEADER = "time_s,track,azimuth_deg,elevation_deg\n"


@pytest.fixture
def score_text(run_cli):
    """Return a function that scores estimates of one source at 40 degrees, active for 0.5 of 1 s."""
    for directory in ("set", "tool"):
        Path(directory).mkdir()
    Path("set/array.json").write_text(json.dumps({"positions": np.asarray(RING).tolist()}))
    soundfile.write("set/a.wav", np.zeros((16000, len(RING))), 16000)
    Path("set/a.truth.csv").write_text("start_s,end_s,source,azimuth_deg\n0,0.5,Ann,40\n")

    def score(text):
        Path("tool/a.csv").write_text(text)
        status, output, message = run_cli("evaluate", "set", "--estimates", "tool", "--json")
        return message if status else json.loads(output)[0]

    return score


def test_faster_estimates_are_sampled_at_the_frame_centers(score_text):
    rows = (f"{index / 100},7,{43 if index % 10 == 5 else 90},0\n" for index in range(50))
    scores = score_text(HEADER + "".join(rows))
    assert (scores["method"], scores["mae"], scores["f15"]) == ("tool", 3, 100)


def test_estimate_without_time_holds_for_every_frame(score_text):
    scores = score_text(HEADER + ",1,42,0\n")
    assert (scores["mae"], scores["false_alarms"]) == (2, 100)


def test_header_alone_is_all_misses(score_text):
    assert score_text(HEADER)["misses"] == 100


def test_mismatched_files_are_refused(score_text, run_cli):
    assert "outside the recording" in score_text(HEADER + "500,1,40,0\n")
    Path("set/a.truth.csv").write_text(HEADER + ",1,40,0\n")
    assert "the truth has no times" in score_text(HEADER + "0.05,1,40,0\n")
    assert "a.csv is missing" in run_cli("evaluate", "set", "--estimates", "other")[2]


def test_output_of_locate_scores_like_the_method(run_cli):
    run_cli("simulate", "pair-moving", "--out", "set", "--count", 1, "--threads", 1)
    run_cli("locate", "set/00000.wav", "--array", "set/array.json", "--method", "music", "--out", "00000.csv")
    options = "--estimates", ".", "--method", "music", "--count", "found", "--json"
    from_file, direct = json.loads(run_cli("evaluate", "set", *options)[1])
    assert direct["f15"] > 0
    assert from_file | {"method": "music"} == pytest.approx(direct, abs=0.1)
