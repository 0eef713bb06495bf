"""Oversized input and a full disk. Each case runs in a subprocess with resource limits."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from waves import RING, add_noise, make_bursts, render_plane_wave

resource = pytest.importorskip("resource")
NESTING_DEPTH = 100_000
FILES = {
    "many.json": lambda: '{"positions": [' + "[0,0]," * 160_000 + "[1,1]]}",
    "many.csv": lambda: "x,y,z\n" + "1,2,3\n" * 1_000_000,
    "wide.csv": lambda: "1," * 400_000 + "1\n",
    "deep.json": lambda: "[" * NESTING_DEPTH + "]" * NESTING_DEPTH,
    "deep.cfg": lambda: "a: {" * NESTING_DEPTH + "}" * NESTING_DEPTH,
    "deep.xml": lambda: "<a>" * NESTING_DEPTH + "</a>" * NESTING_DEPTH,
    "laughs.xml": lambda: (
        '<!DOCTYPE a [<!ENTITY e0 "ha">'
        + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
        + "]><a>&e12;</a>"
    ),
    "channels.json": lambda: '{"preset": "ambix", "channel_count": 1000000}',
    "deep.toml": lambda: "seconds = " + "[" * NESTING_DEPTH + "]" * NESTING_DEPTH,
    "images.toml": lambda: "[room]\nexact = true\nrt60_s = 10\nlargest_m = [4, 5, 3]",
    "long.toml": lambda: 'seconds = 600\narray.name = "circle:128:0.3"\nsources.count = 16',
    "count.toml": lambda: "count.test = 100_000_000",
}


def run_with_limits(*arguments, file_bytes=resource.RLIM_INFINITY):
    """Run the command with 2 GB of memory. The CPU limit only stops a run that does not terminate."""

    def set_limits():
        for kind, maximum in (("AS", 2 << 30), ("CPU", 60), ("FSIZE", file_bytes)):
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (maximum, maximum))

    run_cli = [sys.executable, "-B", "-m", "auricle", *arguments]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(run_cli, preexec_fn=set_limits, env=environment, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", [*FILES, "circle:1000000:0.1"])
def test_oversized_input_gives_one_error_line(name):
    if name in FILES:
        Path(name).write_text(FILES[name]())
    result = run_with_limits(
        *(("simulate", name, "--out", "a") if name.endswith("toml") else ("arrays", name))
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr[-300:]
    assert len(result.stderr) < 400
    assert not Path("a").exists()


def test_audio_with_1024_channels_is_refused():
    soundfile.write("a.wav", np.zeros((2000, 1024)), 192000)
    result = run_with_limits("locate", "a.wav", "--array", "ambix")
    assert result.returncode == 2
    assert "1024 channels" in result.stderr


@pytest.mark.parametrize("option", [("--out", "old.csv"), ("--out", "old.json"), ("--plot", "old.svg")])
def test_full_disk_keeps_the_previous_output(option):
    soundfile.write("a.wav", add_noise(render_plane_wave(make_bursts(2), RING, 60)), 16000)
    Path(option[1]).write_text("old")
    result = run_with_limits(
        "locate", "a.wav", "--array", "circle:4:0.04", "--method", "music", *option, file_bytes=200
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert {path.name for path in Path().iterdir()} == {"a.wav", option[1]}
    assert Path(option[1]).read_text() == "old"
