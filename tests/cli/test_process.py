"""Side effects of the command's process: telemetry, caches, workers and redirected output."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from waves import RING, add_noise, make_bursts, render_plane_wave

from auricle import locate

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals and /dev/fd")
AURICLE = sys.executable, "-m", "auricle"
OPTIONS = "--array", "circle:4:0.04", "--method", "music"
SAMPLES = add_noise(render_plane_wave(make_bursts(1), RING, 60))


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", SAMPLES, 16000)


def test_telemetry_is_disabled_before_onnxruntime_is_imported():
    program = """
import os, sys
def audit(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(audit)
import auricle
auricle.Locator("pair:0.08", 16000, method="fa-stateformer")
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "1\n"


@pytest.mark.parametrize("target", ["/dev/stdout", "/dev/fd/1", "link.csv"])
def test_output_to_a_descriptor_appends(target):
    Path("link.csv").symlink_to("/dev/stdout")
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run([*AURICLE, "locate", "a.wav", *OPTIONS, "--out", target], stdout=log, check=True)
    assert Path("log").read_text() == "earlier\n" + "".join(
        locate("a.wav", RING, method="music").format_text()
    )


def test_killed_flac_recording_is_readable():
    arguments = *AURICLE, "listen", *OPTIONS, "--stdin", "--rate", "16000", "--record", "b.flac"
    with subprocess.Popen(arguments, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((32767 * SAMPLES).astype("<i2").tobytes())
        assert any(line.startswith(b"0.85,") for line in process.stdout)
        process.kill()
    tracks = locate("b.flac", RING, method="music")
    assert tracks.duration_s >= 1 - 1152 / 16000
    assert np.median(tracks.azimuth_deg) == pytest.approx(60, abs=2)


def test_kernels_compile_without_a_writable_cache_directory():
    program = """
import tempfile
def refuse(*_, **__):
    raise PermissionError
tempfile.TemporaryFile = refuse  # Numba probes each cache directory with this call.
from auricle.simulation import Room, impulse_response
print(abs(impulse_response(Room([6, 5, 3], 1), "pair:0.02", [1, 1, 1], [1, 4.43, 1])[:, 0]).argmax())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "160\n"


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_simulation_workers_exit_with_their_parent(signal_number):
    arguments = *AURICLE, "simulate", "pair-moving", "--out", "scenes", "--rt60", "0", "--threads", "2"
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, process_group=0)
    try:
        while process.poll() is None and len(list(Path().glob("scenes/*.wav"))) < 3:
            time.sleep(0.05)
        process.send_signal(signal_number)
        process.communicate(timeout=60)  # The pipe stays open while any worker is alive.
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
    assert process.returncode == -signal_number
