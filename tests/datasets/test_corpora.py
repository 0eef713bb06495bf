import json
import shutil
from pathlib import Path

import corpora
import numpy as np
import pytest
from waves import to_unit_vector

from auricle import InputError, Tracks, load_array
from auricle.datasets.discovery import find_recordings
from auricle.datasets.recording import Timeline
from auricle.evaluation.challenge import average_challenge_scores, compute_challenge_scores
from auricle.training.clips import split_directory


@pytest.mark.parametrize("name", corpora.PRESETS)
def test_locata_truth_is_in_the_frame_of_a_rotating_array(tmp_path, name):
    corpora.write_locata(tmp_path, name, task=5, duration_s=1, yaw_rate_deg_s=90, onset_s=0.3)
    (recording,) = find_recordings(tmp_path)
    assert recording.group == f"task5/{name}"
    np.testing.assert_allclose(
        recording.array.positions, load_array(corpora.PRESETS[name]).positions, atol=2e-4
    )
    assert recording.truth.frames.tolist() == list(range(3, 10))
    # 63.43 degrees in the room, minus a yaw of 31.5 at 0.35 s and 85.5 at 0.95 s.
    np.testing.assert_allclose(
        recording.truth.directions[[0, -1]], to_unit_vector([31.93, -22.07]), atol=1e-3
    )


def test_evaluate_writes_results_in_the_locata_convention(run_cli):
    corpora.write_locata(Path("corpus"), "benchmark2", task=5, yaw_rate_deg_s=20, onset_s=0.5)
    corpora.write_locata(Path("corpus"), "dummy", task=5)
    options = "--only", "benchmark2", "--method", "srp-phat", "--count", "found", "--results", "out"
    (scores,) = json.loads(run_cli("evaluate", "corpus/dev", *options, "--json")[1])
    assert scores["part"] == "task5/benchmark2"
    assert scores["acc5"] > 90
    assert scores["azimuth_error"] < 3
    assert scores["detection"] > 90
    assert scores["swaps_per_s"] == 0
    assert "LOCATA: OSPA" in run_cli("evaluate", "corpus/dev", *options)[1]
    directory = Path("out/task5/recording1/benchmark2/srp-phat")
    assert sorted(path.name for path in directory.iterdir()) == ["source_1.txt", "telapsed.txt"]
    rows = np.genfromtxt(directory / "source_1.txt", names=True)
    assert len(rows) == 239
    assert np.isnan(rows["azimuth"][:40]).all()
    row = rows[125]  # At 1.05 s the talker is 47.57 degrees clockwise from +y, at zero elevation.
    assert (row["hour"], row["minute"], row["timestamps"]) == pytest.approx((16, 0, 1.05))
    assert np.degrees([row["azimuth"], row["elevation"]]) == pytest.approx([-47.57, 90], abs=3)


def test_challenge_scores_match_a_manual_calculation():
    """One source at 0 degrees is active from 0.2 to 1 s. There is one time stamp in each of 10 frames."""
    times = np.arange(10) / 10 + 0.05
    timeline = Timeline(None, times, np.tile(to_unit_vector(0), (10, 1, 1)), (times > 0.2)[:, None])
    frames = [0, 3, 4, 5, 7, 8, 9]
    track = [3, 1, 1, 1, 2, 2, 2]
    azimuth = np.array([90.0, 2, -4, 40, 6, 6, 2])
    tracks = Tracks(
        times[frames],
        np.array(track),
        azimuth,
        np.full(7, 3.0),
        np.ones(7),
        1.0,
        "",
        load_array("em32"),
        None,
    )
    ospa = (30 + 30 + 2 + 4 + 30 + 30 + 6 + 6 + 2) / 9  # The second time stamp is empty.
    scores = average_challenge_scores([compute_challenge_scores(timeline, tracks)])
    assert list(scores.values()) == pytest.approx([4, 3, 62.5, 2 / 0.9, 1 / 0.7, 0.1, 1 / 0.7, 3 / 0.7, ospa])


def test_challenge_scores_weigh_periods_equally_and_do_not_fold_the_truth():
    """Six hits in front of a line, a pause, and three time stamps behind it, which count as misses."""
    times = np.arange(10) / 10 + 0.05
    directions = to_unit_vector(np.where(times < 0.6, 60, -60))[:, None]
    timeline = Timeline(None, times, directions, (np.arange(10) != 6)[:, None])
    columns = times, np.ones(10, int), np.full(10, 62.0), np.full(10, np.nan), np.ones(10)
    tracks = Tracks(*columns, 1.0, "", load_array("pair:0.08"), None)
    scores = average_challenge_scores([compute_challenge_scores(timeline, tracks)])
    assert (scores["detection"], scores["azimuth_error"]) == pytest.approx((50, 2))
    assert scores["elevation_error"] is None


def test_dcase_2019_events_are_expanded_to_frames(tmp_path):
    header = "sound_event_recording,start_time,end_time,ele,azi,dist\n"
    corpora.write_dcase(tmp_path).write_text(header + "speech,0.21,0.58,20,60,1\n")
    truth = find_recordings(tmp_path)[0].truth
    assert truth.frames.tolist() == [2, 3, 4, 5]
    np.testing.assert_allclose(truth.directions[0], to_unit_vector(60, 20), atol=1e-4)


def test_dcase_2025_distance_is_not_read_as_an_elevation(tmp_path):
    corpora.write_dcase(tmp_path).write_text("frame,class,source,azimuth,distance,onscreen\n0,0,1,60,70,1\n")
    with pytest.raises(InputError, match="DCASE 2025"):
        find_recordings(tmp_path)


def test_dcase_merges_one_actors_events_and_skips_an_unlabelled_split(tmp_path):
    corpora.write_dcase(tmp_path, "{frame},0,1,60,20\n{frame},2,1,60,20")
    shutil.copytree(tmp_path / "foa_dev", tmp_path / "foa_eval")
    assert [recording.truth.max_simultaneous_sources for recording in find_recordings(tmp_path)] == [1, 1]


FILES = (
    "audio_array_dummy.wav",
    "required_time.txt",
    "position_array_dummy.txt",
    "position_source_talker1.txt",
)
CORRUPTIONS = {
    "missing": None,
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2 - 3] if data[:4] != b"RIFF" else data[:20],
    "a word": lambda data: data[:-1] + b"\tx\n" if data[:4] != b"RIFF" else b"x",
}


@pytest.mark.parametrize("name", [*FILES, "VAD_dummy_talker1.txt"])
@pytest.mark.parametrize("damage", CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_missing_or_malformed_file_is_named(tmp_path, name, damage):
    path = corpora.write_locata(tmp_path, "dummy", duration_s=0.5) / name
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=name):
        find_recordings(tmp_path)


@pytest.mark.parametrize(
    "rows",
    [
        "{frame},1,60,20",
        "{frame},1,0,60,20",
        "{frame};1;0;60;20;150",
        "{frame}, 1, 0, 60, 20\r\n,,,,",
        "{frame},1,0,0.46985,0.81380,0.34202,150",
    ],
)
def test_dcase_row_formats(tmp_path, rows):
    corpora.write_dcase(tmp_path, rows)
    foa, mic = find_recordings(tmp_path)
    assert (foa.group, mic.group) == ("foa", "mic")
    assert foa.truth.frames.tolist() == list(range(10))
    np.testing.assert_allclose(mic.truth.directions, np.tile(to_unit_vector(60, 20), (10, 1)), atol=1e-4)


def test_dcase_is_scored_per_format_and_errors_name_the_file(run_cli):
    metadata = corpora.write_dcase(Path())
    scores = json.loads(run_cli("evaluate", ".", "--count", "given", "--json")[1])
    assert [(result["part"], result["acc5"]) for result in scores] == [("foa", 100), ("mic", 100)]
    assert [recording.group for recording in find_recordings(Path(), ["MIC"])] == ["mic"]
    metadata.write_text("0,1,0\n")
    assert f"{metadata}: line 1" in run_cli("evaluate", "foa_dev")[2]
    metadata.unlink()
    assert f"{metadata} is missing" in run_cli("evaluate", ".")[2]


def test_only_filters_parts_and_eval_is_excluded_from_training(tmp_path):
    for split, task in [("dev", 1), ("dev", 2), ("dev", 3), ("eval", 1)]:
        corpora.write_locata(tmp_path, "dummy", task, split, duration_s=0.3)
    selected = find_recordings(tmp_path, ["task1", "task3", "dev"])
    assert [recording.group for recording in selected] == ["task1/dummy", "task3/dummy"]
    assert {
        segment.recording.path.parts[-5] for segments in split_directory(tmp_path) for segment in segments
    } == {"dev"}
    with pytest.raises(InputError, match="named task9"):
        find_recordings(tmp_path, ["task9"])


def test_corrupt_first_row_is_not_skipped_as_a_title(tmp_path):
    path = corpora.write_dcase(tmp_path)
    path.write_text("Labels, take 2\nabout " + path.read_text())
    with pytest.raises(InputError, match="line 2 holds 'about 0'"):
        find_recordings(tmp_path)


def test_unit_row_is_skipped(tmp_path):
    path = corpora.write_locata(tmp_path, "dummy", duration_s=0.2) / "position_source_talker1.txt"
    path.write_text(path.read_text().replace("\n", "\ns\tm\tm\tm\n", 1))
    assert find_recordings(tmp_path)[0].truth.directions[0] == pytest.approx(np.array([1, 2, 0]) / 5**0.5)
