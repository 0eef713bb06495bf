"""Standard input, mono files, parts of a recording, and the audio of videos."""

import io
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from waves import RING, add_noise, make_bursts, render_plane_wave

ARRAY = "--array", "circle:4:0.04", "--method", "srp-phat"
SAMPLES = np.rint(
    20000 * add_noise(np.vstack([render_plane_wave(make_bursts(1), RING, azimuth) for azimuth in (70, -30)]))
).astype("<i2")


@pytest.fixture
def expected(run_cli):
    soundfile.write("a.wav", SAMPLES, 16000)
    return run_cli("locate", "a.wav", *ARRAY)


def write_media(path, codec):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 16000, layout="4.0", bit_rate=384000)
        frame = av.AudioFrame.from_ndarray(SAMPLES.reshape(1, -1), "s16", "4.0")
        frame.sample_rate = 16000
        frame.pts = 0
        container.mux(stream.encode(frame) + stream.encode(None))


@pytest.mark.parametrize("format", ["WAV", "FLAC"])
def test_standard_input_equals_the_file(run_cli, expected, monkeypatch, format):
    soundfile.write(data := io.BytesIO(), SAMPLES, 16000, format=format)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data.getvalue())))
    assert run_cli("locate", "-", *ARRAY) == expected


def test_mono_files_form_one_recording(run_cli, expected):
    names = [f"ch{number}.flac" for number in range(8, 12)]
    for name, channel in zip(names, SAMPLES.T):
        soundfile.write(name, channel, 16000)
    assert run_cli("locate", *names, *ARRAY) == expected
    assert "10 before 2" in run_cli("locate", *sorted(names), *ARRAY)[2]
    for length, rate in ((31999, 16000), (32000, 48000)):
        soundfile.write(names[2], SAMPLES[:length, 2], rate)
        status, _, message = run_cli("locate", *names, *ARRAY)
        assert (status, message.count("\n")) == (2, 1)
        assert f"ch10.flac has {length} at {rate} Hz" in message


def test_part_keeps_the_recording_times(run_cli, expected):
    rows = np.loadtxt(
        run_cli("locate", "a.wav", *ARRAY, "--start", "0:01.2", "--end", 1.7)[1].splitlines()[1:],
        delimiter=",",
    )
    np.testing.assert_allclose(rows[:, 0], np.arange(1.25, 1.7, 0.1))
    np.testing.assert_allclose(rows[:, 2], -30, atol=2)
    assert run_cli("separate", "a.wav", *ARRAY, "--start", 1.2, "--out", "out")[0] == 0
    assert np.corrcoef(soundfile.read("out/a/track-1.wav")[0], SAMPLES[19200:, 0])[0, 1] > 0.9
    for options in (("--start", 5), ("--start", 1, "--end", 1), ("--start", "nan"), ("--end", "x")):
        assert run_cli("locate", "a.wav", *ARRAY, *options)[0] == 2


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "flac"), ("a.M4A", "alac"), ("a.mp4", "aac")])
def test_media_files_keep_the_channel_order(run_cli, name, codec):
    write_media(name, codec)
    status, output, _ = run_cli("locate", name, *ARRAY, "--start", 1, "--end", 2, "--static", "--sources", 1)
    assert (status, float(output.splitlines()[1].split(",")[2])) == (0, pytest.approx(-30, abs=2))


def test_video_without_audio_and_damaged_media_get_one_error(run_cli):
    with av.open("silent.mp4", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=32, height=32)
        container.mux(stream.encode(av.VideoFrame(32, 32, "yuv420p")) + stream.encode(None))
    Path("text.mkv").write_text("#EXTM3U\na.wav\n")
    for name, cause in (("silent.mp4", "it has no audio"), ("text.mkv", "cannot be decoded")):
        status, _, message = run_cli("locate", name, *ARRAY)
        assert (status, message.count("\n")) == (2, 1)
        assert cause in message
