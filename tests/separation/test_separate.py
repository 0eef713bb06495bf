"""Separation, against the sources' own images at the first microphone."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal
from talkers import compute_snr_db, make_voice, render_talkers
from waves import (
    RING,
    add_noise,
    make_ring,
    render_plane_wave,
    render_point_source,
    render_sphere_wave,
    to_unit_vector,
)

from auricle import AuricleWarning, InputError, Row, load_array, locate, separate
from auricle.results.columns import TrackColumns
from auricle.separation.relinking import relink_tracks

ARRAY = "--array", "circle:4:0.04"


def list_names(directory):
    return sorted(path.name for path in Path(directory).iterdir())


def compute_best_snrs_db(separation, references):
    return [
        max(compute_snr_db(audio, reference) for audio in separation.audio.values())
        for reference in references
    ]


@pytest.mark.parametrize("options", [{}, {"static": True}, {"directions": [(20, 0), (140, 0)]}])
def test_two_talkers_are_separated(options):
    mixture, references = render_talkers(4, (20, 140))
    separation = separate(mixture, RING, sample_rate=16000, **options)
    assert len(separation.audio) == 2
    assert min(compute_best_snrs_db(separation, references)) > 10


def test_chunks_join_without_a_seam_and_a_silent_track_is_silent():
    first = render_plane_wave(make_voice(24.03, 0), RING, 20)
    second = render_plane_wave(np.pad(make_voice(3, 1), (0, len(first) - 48000)), RING, 140)
    audio = separate(add_noise(first + second), RING, sample_rate=16000).audio
    short, long = sorted(audio.values(), key=np.count_nonzero)
    assert len(short) == len(long) == len(first)
    assert not short[5 * 16000 :].any()
    for start_s in (9.7, 19.8):  # These seconds span the joins.
        part = slice(round(16000 * start_s), round(16000 * (start_s + 1)))
        assert compute_snr_db(long[part], first[part, 0]) > 15


def test_full_bandwidth_is_kept():
    noise = np.random.default_rng(0).normal(0, 0.05, 2 * 44100) * np.repeat([1, 0.1] * 5, 8820)
    image = render_plane_wave(noise, RING, 50, rate=44100)
    (audio,) = separate(add_noise(image), RING, sample_rate=44100, directions=[(50, 0)]).audio.values()
    highpass = signal.butter(6, 12000, "high", fs=44100, output="sos")
    assert compute_snr_db(*signal.sosfilt(highpass, [audio, image[:, 0]])) > 12


def test_rigid_sphere_and_ambisonics():
    array = load_array("zylia-zm1")
    mixture, references = render_talkers(3, (20, 140), array.positions, render_sphere_wave)
    assert (
        min(compute_best_snrs_db(separate(mixture, array, sample_rate=16000, static=True), references)) > 10
    )
    voices = [make_voice(3, seed) for seed in range(2)]
    mixture = sum(
        np.outer(voice, [1, *to_unit_vector(azimuth)[[1, 2, 0]]]) for voice, azimuth in zip(voices, (20, 140))
    )
    assert min(compute_best_snrs_db(separate(add_noise(mixture), "ambix", sample_rate=16000), voices)) > 10


def test_more_talkers_than_microphones():
    mixture, references = render_talkers(4, (25, 90, 150), RING[::2])
    separation = separate(mixture, RING[::2], sample_rate=16000, static=True, sources=3)
    for snr_db, reference in zip(compute_best_snrs_db(separation, references), references):
        assert snr_db > compute_snr_db(mixture[:, 0], reference) + 6


@pytest.mark.parametrize("gain", [0, -1])
def test_dead_or_inverted_channel(gain):
    mixture, references = render_talkers(4, (20, 140))
    mixture[:, 2] *= gain
    with pytest.warns(AuricleWarning, match="channel 3 is"):
        assert min(compute_best_snrs_db(separate(mixture, RING, sample_rate=16000), references)) > 8


def test_noise_gives_no_audio_and_bad_input_is_refused():
    assert not separate(add_noise(np.zeros((16000, 4))), RING, sample_rate=16000).audio
    with pytest.raises(InputError, match="are silent"):
        separate(np.zeros((16000, 4)), RING, sample_rate=16000)
    with pytest.raises(InputError, match="elevation"):
        separate(np.zeros((16000, 4)), RING, sample_rate=16000, directions=[(0, 100)])


def test_command_writes_whole_directories_that_never_clip(run_cli, monkeypatch):
    mixture, _ = render_talkers(3, (20, 140))
    soundfile.write("a.wav", 30 * mixture, 16000, "FLOAT")
    status, _, messages = run_cli("separate", "a.wav", *ARRAY, "--out", "out")
    assert status == 0
    assert messages.count(", speech, active for") == 2
    assert list_names("out/a") == ["track-1.wav", "track-2.wav", "tracks.csv"]
    audio, sample_rate = soundfile.read("out/a/track-1.wav")
    assert (audio.shape, sample_rate) == ((48000,), 16000)
    assert np.abs(audio).max() == pytest.approx(0.99)

    def fail(*_):
        raise soundfile.LibsndfileError(2)

    with monkeypatch.context() as patch:
        patch.setattr(soundfile.SoundFile, "write", fail)
        status, _, messages = run_cli("separate", "a.wav", *ARRAY, "--out", "out")
    assert status != 0
    assert "free space" in messages
    assert list_names("out") == ["a"]
    assert np.array_equal(soundfile.read("out/a/track-1.wav")[0], audio)

    assert run_cli("separate", "a.wav", *ARRAY, "--out", "out", "--direction", 20, 0)[0] == 0
    assert list_names("out/a") == ["track-1.wav", "tracks.csv"]
    Path("out/a/notes.txt").write_text("mine")
    assert "holds other files" in run_cli("separate", "a.wav", *ARRAY, "--out", "out")[2]


def test_near_talkers_on_a_wide_array():
    positions = make_ring(6, 0.8)
    images = [
        render_point_source(make_voice(4, seed), positions, 2 * to_unit_vector(azimuth, 20))
        for seed, azimuth in enumerate((20, 140))
    ]
    separation = separate(add_noise(sum(images)), positions, sample_rate=16000)
    assert min(compute_best_snrs_db(separation, [image[:, 0] for image in images])) > 10


def test_ids_follow_two_sources_that_pass_each_other():
    time_s = np.arange(40).repeat(2) / 10 + 0.05
    offsets_deg = np.abs(time_s - 2) * 20 * np.tile([1, -1], 40)  # The tracker let them bounce.
    rows = [Row(*values, 0, 1) for values in zip(time_s, [1, 2] * 40, offsets_deg)]
    template = locate(add_noise(np.zeros((1600, 4))), RING, sample_rate=16000)
    tracks = relink_tracks(replace(template, **vars(TrackColumns.from_rows(rows))))
    assert (np.diff(tracks.azimuth_deg[tracks.track == 1]) < 1e-6).all()
    assert np.bincount(tracks.track).tolist() == [0, 40, 40]
