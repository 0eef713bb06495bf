"""Tonal sounds are located, or reported as ambiguous."""

import numpy as np
import pytest
from waves import add_noise, compute_errors_deg, make_ring, render_plane_wave, to_unit_vector

from auricle import AuricleWarning, load_array, locate
from auricle.dsp.stft import Stft
from auricle.methods.neural.pinna.copies import CopySuppressor

TIMES = np.arange(48000) / 16000


def locate_tone(sound, array, azimuth, noise_level=2e-3):
    samples = add_noise(render_plane_wave(sound, load_array(array).positions, azimuth), noise_level)
    return locate(samples, array, sample_rate=16000)


@pytest.mark.parametrize(
    ("array", "frequency_hz", "azimuth"),
    [("pair:0.08", 440, 90), ("pair:0.08", 440, 97), ("pair:0.08", 500, 80), ("circle:4:0.032", 220, -50)],
)
def test_tone_that_repeats_in_each_frame_is_not_taken_for_hum(array, frequency_hz, azimuth):
    tracks = locate_tone(0.1 * np.sin(2 * np.pi * frequency_hz * TIMES), array, azimuth)
    assert np.count_nonzero(np.abs(tracks.azimuth_deg - azimuth) < 5) == len(tracks) >= 25


@pytest.mark.parametrize("azimuth", [31, 52, 129])
def test_melody_on_a_wide_pair_has_no_alias(azimuth):
    pitch_hz = np.repeat([620, 587, 523, 466, 523, 415, 349, 466, 392, 523], 4800)
    phase = 2 * np.pi * np.cumsum(pitch_hz) / 16000
    tracks = locate_tone(
        sum(0.03 * np.sin(harmonic * phase) for harmonic in range(1, 6)), "pair:1", azimuth, 5e-3
    )
    assert np.count_nonzero(compute_errors_deg(tracks, azimuth) < 5) == len(tracks) >= 25


def test_tonal_candidate_keeps_its_confidence_only_with_a_partial_of_its_own():
    array = load_array(make_ring(4, 0.032))
    tones = (0.1 * np.sin(2 * np.pi * hertz * TIMES) for hertz in (913, 1117))
    samples = sum(
        render_plane_wave(tone, array.positions, azimuth) for tone, azimuth in zip(tones, (140, 60))
    )
    spectra = Stft(400, 200, 4).push(add_noise(samples, 5e-3).T)[:, 8:16]
    confidence = np.array([[0.8, 0.7, 0.6]])
    CopySuppressor().apply(array, spectra, to_unit_vector([[140, -60, 60]]), confidence, 0 * confidence)
    assert confidence[0] == pytest.approx([0.8, 0.28, 0.6])


@pytest.mark.parametrize("array", ["circle:4:0.75", "circle:8:0.75"])
def test_empty_result_for_a_loud_tone_names_the_cause(array):
    with pytest.warns(AuricleWarning, match="tonal sound near 300 Hz"):
        assert not len(locate_tone(0.1 * np.sin(2 * np.pi * 305 * TIMES), array, 40))


@pytest.mark.filterwarnings("ignore:no source was found")
@pytest.mark.parametrize("frequency_hz", [130, 180, 440])
@pytest.mark.parametrize("array", ["circle:4:0.75", "circle:4:2", "line:4:0.5"])
def test_aliases_of_a_tone_on_a_wide_array_get_no_track(array, frequency_hz):
    tracks = locate_tone(0.1 * np.sin(2 * np.pi * frequency_hz * TIMES), array, 40)
    assert np.all(np.abs(tracks.azimuth_deg - 40) < 10)


@pytest.mark.filterwarnings("ignore:no source was found")
def test_reflection_of_steady_noise_gets_no_track():
    positions = make_ring(4, 0.032)
    noise = np.random.default_rng(5).normal(0, 0.05, len(TIMES))
    samples = render_plane_wave(noise, positions, 140) + 0.9 * render_plane_wave(
        np.roll(noise, 48), positions, 80
    )
    tracks = locate(add_noise(samples, 3e-3), positions, sample_rate=16000)
    assert np.count_nonzero(np.abs(tracks.azimuth_deg - 140) > 15) <= 2
