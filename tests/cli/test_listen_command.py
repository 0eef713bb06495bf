import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from rich.console import Console
from waves import RING, add_noise, make_bursts, render_plane_wave

from auricle import Frame, Row
from auricle.audio import devices
from auricle.sinks.dial import render_dial
from auricle.sinks.protocol import FrameUpdate

ARRAY = "--array", "circle:4:0.04", "--method", "srp-phat"
SAMPLES = np.rint(20000 * add_noise(render_plane_wave(make_bursts(1.5), RING, 70))).astype("<i2")
SAMPLES_32 = SAMPLES.astype("<i4") << 16
RAW = {
    "s16le": SAMPLES,
    "S24_3LE": SAMPLES_32[..., None].view(np.uint8)[..., 1:],
    "s32le": SAMPLES_32,
    "f32le": (SAMPLES / 32768).astype("<f4"),
}


@pytest.fixture
def run_with_stdin(run_cli, monkeypatch):
    def run_listen(data, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data), 999)))
        return run_cli("listen", *ARRAY, "--stdin", *options)

    return run_listen


@pytest.fixture
def locate_reference(run_cli):
    soundfile.write("a.wav", SAMPLES, 16000)
    return lambda *options: run_cli("locate", "a.wav", *ARRAY, "--causal", *options)[1]


@pytest.mark.parametrize("encoding", RAW)
def test_pipe_matches_locate_and_is_recorded_exactly(run_with_stdin, locate_reference, encoding):
    result = run_with_stdin(
        RAW[encoding].tobytes() + b"\0", "--rate", 16000, "--encoding", encoding, "--record", "b.wav"
    )
    assert result == (0, locate_reference(), "")
    assert len(result[1]) > 200
    assert np.array_equal(soundfile.read("b.wav")[0], SAMPLES / 32768)
    assert Path("b.wav").read_bytes()[:4] == b"RIFF"


@pytest.mark.parametrize(("format", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT")])
def test_wav_header_overrides_the_options(run_with_stdin, locate_reference, format, subtype):
    soundfile.write(data := io.BytesIO(), SAMPLES / 32768, 16000, subtype, format=format)
    assert run_with_stdin(data.getvalue(), "--rate", 8000)[1] == locate_reference()


def test_odas_and_json_formats(run_with_stdin, locate_reference):
    assert run_with_stdin(SAMPLES.tobytes(), "--rate", 16000, "--format", "odas")[1] == locate_reference(
        "--format", "odas"
    )
    lines = run_with_stdin(SAMPLES.tobytes(), "--rate", 16000, "--format", "json")[1].splitlines()
    rows = [row for line in lines for row in json.loads(line)["sources"]]
    assert len(lines) == 15
    assert rows == json.loads(locate_reference("--format", "json"))["rows"]


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (b"1234", [], "--rate"),
        (b"1234", ["--rate", 100], "sample rate is 100"),
        (b"1234", ["--rate", 16000, "--encoding", "u8"], "encoding 'u8'"),
        (b"1234", ["--rate", 16000, "--channels", 6], "6 channels"),
        (b"RIFF\0\0\0\0WAVEfmt \xff\xff\xff\xff", [], "WAV stream"),
        (b"1234", ["--rate", 16000, "--record", "a.wav"], "never overwritten"),
    ],
)
def test_invalid_input_is_refused(run_with_stdin, locate_reference, data, options, cause):
    status, text, message = run_with_stdin(data, *options)
    assert (status, text) == (2, "")
    assert cause in message


def test_file_is_paced_in_real_time(run_cli, locate_reference):
    started = time.monotonic()
    assert run_cli("listen", *ARRAY, "--file", "a.wav")[1] == locate_reference()
    assert time.monotonic() - started > 1.5


@pytest.mark.parametrize("termination", ["SIGINT", "SIGTERM", "SIGKILL", "closed pipe"])
def test_rows_stream_and_any_termination_leaves_a_valid_recording(tmp_path, termination):
    arguments = "listen", *ARRAY, "--stdin", "--rate", "16000", "--record", tmp_path / "b.wav"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "auricle", *arguments], bufsize=0, **pipes) as process:
        process.stdin.write(SAMPLES[:8000].tobytes())
        while not process.stdout.readline().startswith(b"0.35,"):
            assert process.poll() is None
        if termination == "closed pipe":
            process.stdout.close()
            process.stdin.write(SAMPLES[8000:12000].tobytes())
        else:
            process.send_signal(getattr(signal, termination))
        assert process.wait(20) == (-9 if termination == "SIGKILL" else 0)
        assert not process.stderr.read()
    assert np.array_equal(soundfile.read(tmp_path / "b.wav", dtype="int16")[0][:8000], SAMPLES[:8000])


@pytest.mark.parametrize("gap_s", [0.3, 5.3])
def test_overrun_preserves_time_stamps_and_disconnect_exits_cleanly(run_cli, monkeypatch, gap_s):
    """Uses a mock, because PortAudio cannot be made to drop a known number of samples."""

    def open_stream(rate, size, *_, callback, **__):
        def start():
            for index, block in enumerate(np.split(RAW["f32le"], len(SAMPLES) // size)):
                time_info = SimpleNamespace(
                    inputBufferAdcTime=9 + index * size / rate + gap_s * (index >= 35)
                )
                callback(block, size, time_info, SimpleNamespace(input_overflow=index == 35))

        return SimpleNamespace(start=start, close=lambda: None)

    device_info = {"name": "Card", "index": 0, "max_input_channels": 4, "default_samplerate": 16000.0}
    fake = SimpleNamespace(
        InputStream=open_stream, query_devices=lambda *_: device_info, PortAudioError=KeyError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    monkeypatch.setattr(devices, "_READ_TIMEOUT_S", 0.01)
    status, text, message = run_cli("listen", *ARRAY, "--record", "b.flac")
    assert status == 1
    assert "unplugged" in message
    assert f"overruns: 1, in which {gap_s:.2f} s" in message
    times = np.loadtxt(text.splitlines(), delimiter=",", skiprows=1)[:, 0]
    assert times[-1] == pytest.approx(1.45 + gap_s)
    assert not ((times > 0.8) & (times < 0.6 + gap_s)).any()
    assert soundfile.info("b.flac").duration == pytest.approx(1.5 + gap_s)


def test_slow_reader_drops_a_counted_span():
    capture = devices._CaptureQueue()
    status = SimpleNamespace(input_overflow=False)
    capture.sample_rate = 1000
    for _ in range(150):
        capture.receive(np.zeros((20, 2)), 20, SimpleNamespace(inputBufferAdcTime=1), status)
    queued = [capture.blocks.get() for _ in range(capture.blocks.qsize())]
    capture.receive(np.zeros((20, 2)), 20, SimpleNamespace(inputBufferAdcTime=1), status)
    assert 20 * len(queued) + capture.blocks.get().dropped_sample_count == 3000
    assert len(queued) < 110


def test_portaudio_on_a_virtual_alsa_device(locate_reference, tmp_path):
    """ALSA's file plugin replaces a sound card. It delivers samples as fast as they are read."""
    Path("in.raw").write_bytes(np.tile(RAW["f32le"], (400, 1)).tobytes())
    device = f'type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{tmp_path}/in.raw"; format raw'
    Path("alsa.conf").write_text(
        f"pcm.virtual {{ {device} }}\npcm.default {{ {device} }}\npcm.spare {{ type null }}\n"
    )
    listen = [sys.executable, "-m", "auricle", "listen"]
    environment = os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    listing = subprocess.run([*listen, "--list-devices"], env=environment, capture_output=True, text=True)
    if sys.platform != "linux" or "PortAudio library" in listing.stderr:
        pytest.skip("needs ALSA and PortAudio")
    assert "virtual" in listing.stdout
    arguments = *listen, *ARRAY, "--device", "virtual", "--rate", "16000"
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE, text=True) as process:
        lines = [process.stdout.readline() for _ in range(10)]
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=20)
    assert process.returncode == 0
    assert lines == locate_reference().splitlines(keepends=True)[:10]


def test_dial_has_0_degrees_on_the_right_like_the_plots():
    console = Console(file=io.StringIO(), width=80)
    console.print(
        render_dial(
            "[bold]x", FrameUpdate(Frame(0.05, (Row(0.05, 7, 0.0, None, 0.9),)), np.array([1.0, 0]), 0)
        )
    )
    lines = console.file.getvalue().splitlines()
    assert "[bold]x" in lines[0]
    assert lines[7].index("7") > lines[7].index("+")
    assert "█" in lines[-2]


def test_loss_without_a_flag_or_time_stamps_is_found_from_the_clock(monkeypatch):
    capture = devices._CaptureQueue()
    capture.sample_rate = 1000
    dropped_count = 0
    for index in range(300):
        lateness_s = 0.07 * (index == 40) + 0.5 * (index >= 120)  # One late callback, and then a loss.
        monkeypatch.setattr("time.monotonic", lambda now_s=0.02 * index + lateness_s: now_s)
        times = SimpleNamespace(inputBufferAdcTime=0, currentTime=0)
        capture.receive(np.zeros((20, 2)), 20, times, SimpleNamespace(input_overflow=False))
        dropped_count += capture.blocks.get().dropped_sample_count
    assert dropped_count == 500


def test_live_separation_matches_the_causal_file_result(run_cli, run_with_stdin, locate_reference):
    assert run_with_stdin(SAMPLES.tobytes(), "--rate", 16000, "--separate", "live")[:2] == (
        0,
        locate_reference(),
    )
    assert run_cli("separate", "a.wav", *ARRAY, "--causal", "--out", "file")[0] == 0
    assert Path("live/tracks.csv").read_text() == Path("file/a/tracks.csv").read_text()
    live, expected = (soundfile.read(f"{directory}/track-1.wav")[0] for directory in ("live", "file/a"))
    assert len(live) == len(SAMPLES)
    np.testing.assert_allclose(live, expected, atol=1e-5)
    assert "not empty" in run_with_stdin(SAMPLES.tobytes(), "--rate", 16000, "--separate", "live")[2]


def test_followed_talker_goes_to_standard_output():
    command = [
        sys.executable,
        "-m",
        "auricle",
        "listen",
        *ARRAY,
        "--stdin",
        "--rate",
        "16000",
        "--separate",
        "-",
    ]
    output = np.frombuffer(
        subprocess.run(command, input=SAMPLES.tobytes(), capture_output=True).stdout, "<i2"
    )
    assert len(output) == len(SAMPLES)
    assert np.corrcoef(output[8000:], SAMPLES[8000:, 0])[0, 1] > 0.9


def test_odas_configuration_gives_the_format_and_the_sink(run_cli, monkeypatch):
    microphones = ", ".join(f"{{ mu = ({x:+.3f}, {y:+.3f}, +0.0); }}" for x, y, _ in RING)
    with socket.create_server(("127.0.0.1", 0)) as server:
        interface = f'type = "socket"; ip = "127.0.0.1"; port = {server.getsockname()[1]};'
        Path("a.cfg").write_text(
            f"raw: {{ fS = 16000; nBits = 32; nChannels = 4; }}\ngeneral: {{ mics = ({microphones}); }}\n"
            f"sst: {{ tracked: {{ interface: {{ {interface} }}; }}; }}"
        )
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(SAMPLES_32.tobytes())))
        )
        with ThreadPoolExecutor() as pool:
            server.settimeout(60)
            received = pool.submit(lambda: server.accept()[0].makefile().read())
            assert run_cli("listen", "--array", "a.cfg", "--from-odas", "--stdin")[0] == 0
    objects = json.loads("[" + received.result().replace("}\n{", "},{") + "]")
    assert len(objects) == 187
    assert np.degrees(np.arctan2(objects[100]["src"][0]["y"], objects[100]["src"][0]["x"])) == pytest.approx(
        70, abs=3
    )
    assert "--stdin" in run_cli("listen", "--array", "a.cfg", "--from-odas")[2]
