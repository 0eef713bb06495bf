import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from waves import RING, add_noise, make_bursts, render_plane_wave

from auricle import locate

ARRAY = ("--array", "circle:4:0.04")


def write_recording(name, azimuth=60):
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, add_noise(render_plane_wave(make_bursts(1), RING, azimuth, 30)), 16000)
    return name


def read_azimuth(path):
    return round(float(Path(path).read_text().splitlines()[5].split(",")[2]), -1)


def test_command_output_matches_python_api(run_cli):
    options = [
        "--method",
        "MVDR",
        "--causal",
        "--band",
        300,
        6000,
        "--ignore",
        -170,
        -100,
        "--ignore",
        170,
        175,
    ]
    tracks = locate(
        write_recording("a.wav"),
        RING,
        method="mvdr",
        causal=True,
        band=(300, 6000),
        ignore=[(-170, -100), (170, 175)],
    )
    assert len(tracks) == 10
    assert run_cli("locate", "a.wav", *ARRAY, *options) == (0, "".join(tracks.format_text()), "")


def test_out_and_plot_write_files(run_cli):
    assert run_cli("locate", write_recording("a.wav"), *ARRAY, "--out", "b.json", "--plot", "b.svg") == (
        0,
        "",
        "",
    )
    assert len(json.loads(Path("b.json").read_text())["rows"]) == 10
    assert "<svg" in Path("b.svg").read_text()


@pytest.mark.parametrize("threads", [1, 3])
def test_batch_disambiguates_names_and_continues_after_a_bad_file(run_cli, threads):
    Path("bad.wav").write_text("not audio")
    files = [
        write_recording("x/a.wav", 10),
        "bad.wav",
        write_recording("y/a.wav", 100),
        write_recording("b.1.flac", -50),
    ]
    status, _, messages = run_cli("locate", *files, *ARRAY, "--out", "results", "--threads", threads)
    assert (status, len(messages.splitlines())) == (2, 1)
    assert {path.name: read_azimuth(path) for path in Path("results").iterdir()} == {
        "x_a.wav.csv": 10,
        "y_a.wav.csv": 100,
        "b.1.csv": -50,
    }


def test_write_failure_does_not_affect_other_files(run_cli):
    Path("results/a.csv").mkdir(parents=True)
    status, _, messages = run_cli(
        "locate", write_recording("a.wav"), write_recording("b.wav", 100), *ARRAY, "--out", "results"
    )
    assert (status, read_azimuth("results/b.csv")) == (2, 100)
    assert "a.csv" in messages


def test_file_column_is_escaped(run_cli):
    _, output, _ = run_cli(
        "locate", write_recording('a,"b".wav'), write_recording("=1+1.wav"), *ARRAY, "--static"
    )
    assert [row["file"] for row in csv.DictReader(output.splitlines())] == ['a,"b".wav', "./=1+1.wav"]


def test_no_input_is_overwritten(run_cli):
    Path("a.csv").write_text("x,y\n0.04,0\n0,0.04\n-0.04,0\n0,-0.04\n")
    write_recording("a.wav"), write_recording("other.wav")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for out in ("a.wav", "other.wav", "a.csv", "."):
        status, _, messages = run_cli("locate", "a.wav", "--array", "a.csv", "--out", out)
        assert status == 2
        assert "overwritten" in messages
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--array"),
        (["--array", "respeaker"], "did you mean"),
        (["--array", "uma8"], "a.wav: the audio has 4 channels but uma8 needs 8"),
        ([*ARRAY, "--sources", "two"], "--sources"),
        ([*ARRAY, "--format", "xml"], "dcase"),
        ([*ARRAY, "--out", "missing/a.csv"], "directory missing does not exist"),
        ([*ARRAY, "--plot", "a.doc"], ".png"),
    ],
)
def test_invalid_input_gives_one_line_and_status_2(run_cli, options, cause):
    status, output, messages = run_cli("locate", write_recording("a.wav"), *options)
    assert (status, output, len(messages.splitlines())) == (2, "", 1)
    assert cause in messages


def test_warning_names_its_file(run_cli):
    soundfile.write("a.wav", soundfile.read(write_recording("a.wav"))[0] * [1, 0, 1, 1], 16000)
    assert run_cli("locate", "a.wav", *ARRAY)[::2] == (
        0,
        "warning: a.wav: channel 2 is silent and left out\n",
    )


@pytest.mark.parametrize("name", ["respeaker-usb4", "em32", "ambix", "locata-dicit", "pair:0.1"])
def test_arrays_describes_and_plots_zero_azimuth(run_cli, name):
    status, output, _ = run_cli("arrays", name, "--plot", "a.png")
    assert status == 0
    assert "0 degrees is +x" in output
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_arrays_lists_channel_maps(run_cli):
    assert ["respeaker-usb4", "6", "2-5"] in [line.split()[:3] for line in run_cli("arrays")[1].splitlines()]


def test_help_and_locate_avoid_slow_imports(run_cli):
    def list_imports(*arguments):
        result = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "auricle", *arguments],
            capture_output=True,
            check=True,
            text=True,
        )
        return {line.split("|")[-1].strip() for line in result.stderr.splitlines()}

    assert "numpy" not in list_imports("locate", "--help")
    used = list_imports("locate", write_recording("a.wav"), *ARRAY)
    assert not used & {"matplotlib", "onnxruntime", "scipy.signal", "torch", "rich"}
    used = list_imports("locate", "a.wav", *ARRAY, "--method", "music")
    assert "numpy" in used
    assert not used & {"scipy", "matplotlib", "numba", "torch", "rich"}


def test_details_append_two_columns_and_json_always_has_them(run_cli):
    arguments = "locate", write_recording("a.wav"), *ARRAY
    plain, detailed = (run_cli(*arguments, *options)[1].splitlines() for options in ((), ("--details",)))
    assert detailed[0] == plain[0] + ",speech_probability,level_db"
    assert [line.rsplit(",", 2)[0] for line in detailed] == plain
    rows = json.loads(run_cli(*arguments, "--format", "json")[1])["rows"]
    assert [list(row.values()) for row in rows] == [json.loads(f"[{line},null]") for line in detailed[1:]]


@pytest.mark.parametrize("position", [0, 1])
def test_verbose_logs_to_stderr_only(run_cli, position):
    arguments = ["locate", write_recording("a.wav"), *ARRAY]
    status, output, messages = run_cli(*arguments[:position], "--verbose", *arguments[position:])
    assert "auricle.pipeline.engine: pinna on circle:4:0.04 at 16000 Hz" in messages
    assert run_cli(*arguments) == (status, output, "")
