"""Sound outside the speech band."""

import numpy as np
import pytest
from scipy import signal
from talkers import make_voice
from waves import (
    RING,
    TETRAHEDRON,
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_ring,
    render_plane_wave,
)

from auricle import AuricleWarning, InputError, Locator, locate

SMALL_TETRAHEDRON = TETRAHEDRON / 0.04 * 0.02 / np.sqrt(8)


def make_calls(rate, start_hz, end_hz, duration_s=1.5):
    """Return a downward sweep of 8 ms in every 0.1 s."""
    phase_s = (np.arange(round(duration_s * rate)) / rate + 0.03) % 0.1
    envelope = np.sin(np.pi * np.minimum(phase_s / 0.008, 1)) ** 2
    return 0.1 * envelope * np.sin(2 * np.pi * phase_s * (start_hz + (end_hz - start_hz) * phase_s / 0.016))


def make_band_noise(low_hz, high_hz, rate, duration_s):
    frequencies_hz = np.fft.rfftfreq(duration_s * rate, 1 / rate)
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=duration_s * rate))
    sound = np.fft.irfft(spectrum * ((low_hz < frequencies_hz) & (frequencies_hz < high_hz)))
    return 0.05 * sound / sound.std()


@pytest.mark.parametrize(
    ("rate", "options"),
    [(192000, {}), (384000, {"causal": True}), (250000, {"band": (25000, 60000), "static": True})],
)
def test_bat_call_is_located(rate, options):
    samples = add_noise(
        render_plane_wave(make_calls(rate, 60000, 25000), SMALL_TETRAHEDRON, -130, 35, rate), 1e-3
    )
    assert_one_source(locate(samples, SMALL_TETRAHEDRON, sample_rate=rate, **options), -130, 35, 1)


def test_stream_returns_every_frame_in_time_while_a_high_source_comes_and_goes():
    sound = np.concatenate([make_calls(48000, 20000, 10000, 0.6), np.zeros(72000)] * 2)
    samples = add_noise(render_plane_wave(sound, RING / 2, 50, 0, 48000))
    locator = Locator(RING / 2, 48000)
    rows = []
    for index, block in enumerate(np.split(samples, 42)):
        frames = locator.push(block)
        assert index < 3 or frames[-1].time_s > 0.1 * index - 0.2
        rows += [row for frame in frames for row in frame.sources]
    rows += [row for frame in locator.flush() for row in frame.sources]
    assert rows == list(locate(samples, RING / 2, sample_rate=48000, causal=True))
    assert 10 <= len(rows) <= 16
    assert {row.track for row in rows} == {1}


def test_talker_and_ultrasound_are_found_together():
    voice = render_plane_wave(signal.resample_poly(make_voice(2, 0), 6, 1), RING / 2, 20, 0, 96000)
    calls = render_plane_wave(make_calls(96000, 40000, 15000, 2), RING / 2, -100, 0, 96000)
    tracks = locate(add_noise(voice + calls), RING / 2, sample_rate=96000)
    assert np.mean(tracks.speech_probability[compute_errors_deg(tracks, 20) < 15] > 0.5) > 0.8
    assert (compute_errors_deg(tracks, -100) < 15).sum() >= 18
    assert len(tracks.ids) == 2


def test_aliased_call_gives_a_message_instead_of_a_direction():
    samples = add_noise(render_plane_wave(make_calls(128000, 47000, 45000), RING, 40, 20, 128000))
    with pytest.warns(AuricleWarning, match="ambiguous"):
        assert not len(locate(samples, RING, sample_rate=128000))


@pytest.mark.parametrize("options", [{}, {"band": (20, 100)}])
@pytest.mark.parametrize("radius_m", [0.4, 2])
def test_low_sound_is_located(radius_m, options):
    positions = make_ring(6, radius_m)
    samples = add_noise(render_plane_wave(make_band_noise(20, 100, 16000, 2), positions, 40, 20), 1e-3)
    assert_one_source(locate(samples, positions, sample_rate=16000, **options), 40, 20, 3)


def test_low_band_of_ambisonics_is_scaled():
    samples = add_noise(np.outer(make_band_noise(30, 110, 16000, 4), [1, 1, 0, 0]))
    assert_one_source(locate(samples, "ambix", sample_rate=16000, band=(20, 120)), 90)


def test_band_above_the_nyquist_frequency_is_refused():
    with pytest.raises(InputError, match="half the sample rate"):
        locate(np.zeros((16000, 4)), RING, sample_rate=16000, band=(9000, 11000))
