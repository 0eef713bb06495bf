"""Valid recordings give the same result as the reference, and invalid ones one clear error."""

import io
import os

import numpy as np
import pytest
import soundfile
from scipy import signal
from waves import TETRAHEDRON, add_noise, assert_one_source, make_bursts, render_plane_wave

from auricle import InputError, locate
from auricle.audio.files import open_audio, read_blocks
from auricle.dsp.spectrogram import SpectrogramAccumulator
from auricle.dsp.stft import Stft

REFERENCE = add_noise(render_plane_wave(make_bursts(), TETRAHEDRON, 65, 20))


def assert_matches_reference(tracks, frame_count=15):
    reference = locate(REFERENCE, TETRAHEDRON, sample_rate=16000)
    assert tracks.time_s.tolist() == reference.time_s.tolist()[:frame_count]
    assert tracks.ids == [1]
    np.testing.assert_allclose(tracks.azimuth_deg, reference.azimuth_deg[:frame_count], atol=1.5)
    np.testing.assert_allclose(tracks.elevation_deg, reference.elevation_deg[:frame_count], atol=1.5)


@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        ("WAV", "PCM_16"),
        ("WAVEX", "PCM_24"),
        ("WAV", "PCM_32"),
        ("WAV", "FLOAT"),
        ("RF64", "PCM_16"),
        ("FLAC", "PCM_24"),
    ],
)
def test_encodings_and_non_ascii_names(tmp_path, format, subtype):
    path = tmp_path / "réunion du 3 août.WAV"
    soundfile.write(path, REFERENCE, 16000, subtype, format=format)
    assert_matches_reference(locate(path, TETRAHEDRON))


@pytest.mark.parametrize("rate", [8000, 11025, 22050, 44100, 48000, 192000])
def test_sample_rates(rate):
    assert_matches_reference(
        locate(signal.resample_poly(REFERENCE, rate, 16000) + 0.3, TETRAHEDRON, sample_rate=rate)
    )


@pytest.mark.parametrize("claimed", [None, b"\xff\xff\xff\xff", b"\x00\x00\x00\x80", bytes(4)])
def test_truncated_wav_is_read(tmp_path, claimed):
    path = tmp_path / "a.wav"
    soundfile.write(path, REFERENCE, 16000, "PCM_16")
    data = bytearray(path.read_bytes()[: 44 + 8 * 16000 + 3])
    if claimed:
        data[4:8] = claimed
        data[40:44] = claimed
    path.write_bytes(data)
    assert_matches_reference(locate(path, TETRAHEDRON), frame_count=10)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e-7,
        lambda x: x + np.array([0.4, -0.2, 0.1, 0.3]),
        lambda x: x.T,
        lambda x: (x * 32767).astype(np.int16),
        lambda x: (x * 2**31).astype(np.int32).T,
        lambda x: (x * 32767 + 32768).astype(np.uint16),
        lambda x: x.astype(np.float16),
        lambda x: x.tolist(),
    ],
)
def test_levels_offsets_layouts_and_types(change):
    assert_matches_reference(locate(change(REFERENCE), TETRAHEDRON, sample_rate=16000))


def test_very_quiet_16_bit_audio():
    assert_one_source(
        locate(np.round(REFERENCE * 50).astype(np.int16), TETRAHEDRON, sample_rate=16000), 65, 20
    )


def test_input_samples_are_not_modified():
    samples = REFERENCE[:23333].astype(np.float32)
    locate(samples, TETRAHEDRON, sample_rate=16000)
    np.testing.assert_array_equal(samples, REFERENCE[:23333].astype(np.float32))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e300])
def test_non_finite_samples_are_refused(bad):
    samples = REFERENCE.copy()
    samples[9000, 2] = bad
    with pytest.raises(InputError, match="channel 3 holds NaN"):
        locate(samples, TETRAHEDRON, sample_rate=16000)


@pytest.mark.parametrize("rate", [7999, 384001, 0, np.nan, None])
def test_unsupported_sample_rates_are_refused(rate):
    with pytest.raises(InputError, match=r"sample.rate"):
        locate(REFERENCE, TETRAHEDRON, sample_rate=rate)


def test_files_without_audio_are_refused(tmp_path):
    soundfile.write(tmp_path / "header.wav", np.zeros((0, 4)), 16000)
    for name, content in [("empty.wav", b""), ("text.wav", b"time,x\n" * 99), ("a.raw", b"\0" * 99)]:
        (tmp_path / name).write_bytes(content)
    causes = {"header.wav": "empty", "empty.wav": "as audio", "text.wav": "as audio", "a.raw": "no header"}
    for name, cause in (causes | {"missing.wav": "no such file", ".": "directory"}).items():
        with pytest.raises(InputError, match=cause):
            locate(tmp_path / name, TETRAHEDRON)


def test_stft_matches_scipy_for_any_block_sizes():
    stft = Stft(256, 80, 4)
    samples = REFERENCE[:4000].T.astype(np.float32)
    actual = np.concatenate([stft.push(part) for part in np.split(samples, [7, 50, 1000], axis=1)], axis=1)
    padded = np.pad(samples, ((0, 0), (176, 0)))
    expected = signal.stft(padded, nperseg=256, noverlap=176, boundary=None, padded=False)[2] * 128 / 16
    np.testing.assert_allclose(actual, expected.transpose(0, 2, 1), atol=1e-6)


def test_spectrogram_preserves_the_time_of_a_short_sound():
    accumulator = SpectrogramAccumulator()
    for second in range(200):
        accumulator.add(np.full(16000, second == 150, np.float32))
    power, column_s, _ = accumulator.build(200)
    assert len(power) <= 2048
    assert np.flatnonzero(power[:, 0])[[0, -1]] * column_s == pytest.approx([150, 151], abs=2 * column_s)


def write_to_bytes(samples, format, subtype):
    soundfile.write(buffer := io.BytesIO(), samples, 16000, subtype, format=format)
    return buffer.getvalue()


def read_all(path):
    with open_audio(path) as file:
        samples = np.concatenate(list(read_blocks(file)))
        assert file.frames == len(samples)
    return samples


@pytest.mark.parametrize("format", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("stated_count", [2, 4000])
def test_stale_header_length_is_ignored(tmp_path, format, subtype, stated_count):
    samples = REFERENCE.copy()
    samples[4000:5000] = 0  # Silence after the stated end must not be parsed as chunks.
    complete = write_to_bytes(samples, format, subtype)
    header_size = len(complete) - samples.size * {"PCM_16": 2, "PCM_24": 3, "FLOAT": 4}[subtype]
    stale_header = write_to_bytes(samples[:stated_count], format, subtype)[:header_size]
    (tmp_path / "a").write_bytes(stale_header + complete[header_size:])
    np.testing.assert_allclose(read_all(tmp_path / "a"), samples, atol=1e-4)


@pytest.mark.parametrize(
    "trailer", [b"LIST\x64\0\0\0INFO" + b"x" * 96, b"ID3\4" + bytes(99), b"TAG" + bytes(125)]
)
def test_trailing_metadata_is_not_read_as_audio(tmp_path, trailer):
    (tmp_path / "a.wav").write_bytes(write_to_bytes(REFERENCE, "WAV", "PCM_16") + trailer)
    assert len(read_all(tmp_path / "a.wav")) == len(REFERENCE)


def test_wav_length_that_wrapped_at_4_gib_is_ignored(tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, REFERENCE, 16000, "PCM_16")
    os.truncate(path, path.stat().st_size + 2**32)  # A sparse file.
    with open_audio(path) as file:
        assert file.frames == len(REFERENCE) + 2**32 // 8


@pytest.mark.parametrize(("missing_bytes", "expected_count"), [(0, 24000), (100, 20480)])
def test_flac_of_unknown_length_is_read_to_its_last_complete_frame(tmp_path, missing_bytes, expected_count):
    data = bytearray(write_to_bytes(REFERENCE, "FLAC", "PCM_16"))
    data[21] &= 0xF0
    data[22:42] = bytes(20)
    (tmp_path / "a.flac").write_bytes(data[: len(data) - missing_bytes])
    np.testing.assert_allclose(read_all(tmp_path / "a.flac"), REFERENCE[:expected_count], atol=1e-4)
