import json

import numpy as np
import pytest

from auricle import Row, Tracks, load_array
from auricle.dsp.spectrogram import SpectrogramAccumulator


def make_tracks(*rows):
    time_s, track, *columns = np.array(rows, dtype=float).reshape(-1, 5).T
    return Tracks(
        time_s,
        track.astype(int),
        *columns,
        0.3,
        "music",
        load_array("ps-eye"),
        SpectrogramAccumulator().build(0.3),
    )


MOVING = make_tracks((0.05, 1, 90, None, 0.9), (0.05, 2, -30.4, None, 0.6), (0.25, 2, 0, None, 0.5))
STATIC = make_tracks((None, 1, 45, 30, 1))


def serialize(tracks, format):
    return "".join(tracks.format_text(format))


def test_csv_format():
    assert serialize(MOVING, "csv").splitlines()[:2] == [
        "time_s,track,azimuth_deg,elevation_deg,confidence",
        "0.05,1,90.00,,0.900",
    ]
    assert serialize(STATIC, "csv").splitlines()[1:] == [",1,45.00,30.00,1.000"]


@pytest.mark.parametrize("tracks", [MOVING, STATIC, make_tracks()])
def test_json_round_trip(tracks, tmp_path):
    tracks.save(tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_text())
    assert [Row(**row) for row in document["rows"]] == list(tracks)
    assert (document["method"], document["array"], document["duration_s"]) == ("music", "ps-eye", 0.3)


def test_dcase_indices_start_at_zero():
    assert serialize(MOVING, "dcase").split() == ["0,0,0,90,0", "0,0,1,-30,0", "2,0,1,0,0"]
    assert serialize(STATIC, "dcase").split() == ["0,0,0,45,30", "1,0,0,45,30", "2,0,0,45,30"]


def test_odas_has_four_slots_per_frame():
    frames = json.loads("[" + serialize(MOVING, "odas").replace("}\n{", "},{") + "]")
    assert [frame["timeStamp"] for frame in frames] == [6, 19, 31]
    assert [[slot["id"] for slot in frame["src"]] for frame in frames] == [
        [1, 2, 0, 0],
        [0] * 4,
        [2, 0, 0, 0],
    ]
    assert frames[0]["src"][0] == {"id": 1, "tag": "dynamic", "x": 0, "y": 1, "z": 0, "activity": 0.9}


@pytest.mark.parametrize(
    ("tracks", "legend"),
    [
        (MOVING, ["track 1: at 90°, 0.1 s", "track 2: -30° to 0°, 0.2 s"]),
        (STATIC, ["track 1: at 45°"]),
        (make_tracks(), []),
    ],
)
def test_plot_legend_describes_each_track(tracks, legend, tmp_path):
    figure = tracks.plot(tmp_path / "a.png")
    assert [label.get_text() for box in figure.legends for label in box.get_texts()] == legend
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_failed_write_keeps_the_previous_file(tmp_path, monkeypatch):
    def fail_midway(self, format, details):
        yield "half"
        raise OSError("no space")

    (tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(Tracks, "format_text", fail_midway)
    with pytest.raises(OSError, match="no space"):
        MOVING.to_csv(tmp_path / "a.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.csv", "old")]
