"""Containers that declare a channel order or a convention."""

import shutil
import subprocess
import uuid

import numpy as np
import pytest
import soundfile
from waves import add_noise, assert_one_source, make_bursts, to_unit_vector

from auricle import InputError, locate
from auricle.audio.files import open_audio, read_blocks


@pytest.mark.skipif(not shutil.which("opusenc"), reason="needs opusenc")
@pytest.mark.parametrize("channel_count", [2, 3, 4, 5, 6, 7, 8, 9])
def test_opus_channels_come_in_the_order_of_the_encoded_wav(tmp_path, channel_count):
    frequencies_hz = 60 + 10 * np.arange(channel_count)  # The LFE channel is low-passed.
    soundfile.write(
        tmp_path / "a.wav",
        0.5 * np.sin(2 * np.pi * np.outer(np.arange(16000), frequencies_hz) / 16000),
        16000,
    )
    subprocess.run(["opusenc", "--quiet", tmp_path / "a.wav", tmp_path / "a.opus"], check=True)
    with open_audio(tmp_path / "a.opus") as file:
        samples = np.concatenate(list(read_blocks(file)))
    assert np.abs(np.fft.rfft(samples, axis=0)).argmax(axis=0).tolist() == frequencies_hz.tolist()


@pytest.mark.parametrize("subtype", ["VORBIS", "OPUS"])
def test_ogg_from_libsndfile_is_refused_if_its_order_is_ambiguous(tmp_path, subtype):
    soundfile.write(tmp_path / "a.ogg", np.zeros((1600, 3)), 16000, subtype)
    with pytest.raises(InputError, match="channel order is ambiguous"):
        locate(tmp_path / "a.ogg", "circle:3:0.05")


def test_amb_file_is_read_as_fuma(tmp_path):
    samples = add_noise(np.outer(make_bursts(), [0.5**0.5, *to_unit_vector(130, 20)]))
    soundfile.write(path := tmp_path / "a.amb", samples, 16000, format="WAVEX")
    pcm, b_format = (
        uuid.UUID(f"00000001-{suffix}").bytes_le
        for suffix in ("0000-0010-8000-00aa00389b71", "0721-11d3-8644-c8c1ca000000")
    )
    path.write_bytes(path.read_bytes().replace(pcm, b_format))
    assert_one_source(locate(path, "ambix"), 130, 20)
