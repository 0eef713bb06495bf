"""Faults of real devices give the right direction, or else a message and no confident rows."""

import numpy as np
import pyroomacoustics
import pytest
import soundfile
from scipy import signal
from waves import (
    add_noise,
    apply_response,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    make_ring,
    render_plane_wave,
    to_unit_vector,
)

from auricle import AuricleWarning, check, locate
from auricle.simulation.voice import synthesize_voice

RING = make_ring(6, 0.046)
PAIR = np.array([[-0.04, 0, 0], [0.04, 0, 0]])


def make_voice(duration_s):
    sound = synthesize_voice(16000 * duration_s, np.random.default_rng(0))
    return 0.03 * sound / sound.std()


def locate_samples(samples, array, **options):
    return locate(samples, array, sample_rate=16000, **options)


def check_samples(tmp_path, samples, array):
    soundfile.write(tmp_path / "a.wav", samples, 16000, "FLOAT")
    return check(tmp_path / "a.wav", array)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("positions", "gain_db"), [(PAIR, -20), (RING, 15)])
def test_unequal_gains_are_equalized(tmp_path, positions, gain_db, causal):
    samples = add_noise(render_plane_wave(make_voice(3), positions, 55))
    expected_count = len(locate_samples(samples, positions, causal=causal))
    samples[:, 1] *= 10 ** (gain_db / 20)
    tracks = locate_samples(samples, positions, causal=causal)
    assert_one_source(tracks, 55)
    assert len(tracks) >= expected_count - 2
    assert ("gain", (2,)) in [finding[:2] for finding in check_samples(tmp_path, samples, positions).findings]


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("level", [1e-3, 0.2])
def test_channel_with_only_noise_is_left_out(level, causal):
    samples = add_noise(render_plane_wave(make_bursts(5), RING, 55, 10))
    samples[:, 3] = np.random.default_rng(1).normal(0, level, len(samples))
    with pytest.warns(AuricleWarning, match="channel 4 is only noise"):
        tracks = locate_samples(samples, RING, causal=causal)
    assert np.count_nonzero(compute_errors_deg(tracks, 55, 10) < 3) >= 35


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("positions", "channels"), [(PAIR, [1]), (RING, [0]), (RING, [2, 4])])
@pytest.mark.parametrize("start_s", [0, 4])
def test_inverted_polarity_is_corrected_when_it_starts(positions, channels, start_s, causal):
    samples = add_noise(render_plane_wave(make_bursts(8), positions, 55))
    samples[start_s * 16000 :, channels] *= -1
    with pytest.warns(AuricleWarning, match="of inverted polarity, which is corrected"):
        tracks = locate_samples(samples, positions, causal=causal)
    is_settled = np.abs(tracks.time_s - start_s - 0.4) > 0.6
    assert np.count_nonzero(is_settled) > 55
    assert compute_errors_deg(tracks, 55)[is_settled].max() < 3


def test_late_offset_between_channels_discounts_only_the_later_rows():
    samples = add_noise(render_plane_wave(make_bursts(24), RING, 55))
    samples[12 * 16000 :, [0, 2, 3]] = np.roll(samples[12 * 16000 :, [0, 2, 3]], 12, axis=0)
    with pytest.warns(AuricleWarning, match="not synchronized.* from 1[2-5]"):
        tracks = locate_samples(samples, RING, causal=True, method="srp-phat")
    assert np.count_nonzero(tracks.time_s < 12) > 110
    assert tracks.time_s.max() < 16


def test_clock_drift_is_reported(tmp_path):
    samples = signal.resample_poly(add_noise(render_plane_wave(make_bursts(12), PAIR, 60)), 8, 1)
    indices = 8 * np.arange(12 * 16000)
    drifted = np.column_stack(
        [samples[indices, 0], np.interp(indices * (1 + 50e-6), np.arange(len(samples)), samples[:, 1])]
    )
    with pytest.warns(AuricleWarning, match="clocks drift by (49|50|51) ppm"):
        locate_samples(drifted, PAIR)
    assert [finding.kind for finding in check_samples(tmp_path, drifted, PAIR).faults] == ["synchronization"]


def test_ring_on_a_long_body_raises_no_alarm():
    offsets_deg = np.abs((45 * np.arange(8) - 135 + 180) % 360 - 180)
    delays_s = 1e-6 * np.interp(offsets_deg, [0, 45, 90, 135, 180], [0, 29, 105, 190, 327])
    samples = apply_response(make_voice(3), lambda hertz: np.exp(-2j * np.pi * np.outer(hertz, delays_s)))
    tracks = locate_samples(add_noise(samples), make_ring(8, 0.0365), sources=1)
    assert np.median(tracks.azimuth_deg) == pytest.approx(135, abs=3)


def test_line_with_wrong_spacing_gives_no_rows():
    positions = np.outer(np.arange(4) - 1.5, [0.04, 0, 0])
    room = pyroomacoustics.ShoeBox([7, 6, 3], 16000, materials=pyroomacoustics.Material(0.27), max_order=14)
    room.add_source([3.3, 2.8, 1.2] + 1.5 * to_unit_vector(45), make_voice(4))
    room.add_microphone_array((positions + np.array([3.3, 2.8, 1.2])).T).simulate()
    samples = add_noise(room.mic_array.signals.T)
    assert np.median(locate_samples(samples, "line:4:0.04").azimuth_deg) == pytest.approx(45, abs=3)
    with pytest.warns(AuricleWarning, match=r"spacing seems to be 0\.[45]"):
        assert not len(locate_samples(samples, "line:4:0.08"))


def test_position_errors_get_a_note(tmp_path):
    stated = make_ring(8, 0.6)
    positions = stated + 0.04 * to_unit_vector(np.random.default_rng(0).uniform(0, 360, 8))
    samples = np.concatenate([render_plane_wave(make_bursts(2), positions, azimuth) for azimuth in (10, 130)])
    assert "measure the positions" in check_samples(tmp_path, add_noise(samples), stated).findings[0].message
    assert not check_samples(tmp_path, add_noise(samples), positions).findings


@pytest.mark.parametrize(("stated", "actual"), [("ambix", "fuma"), ("fuma", "ambix")])
def test_wrong_ambisonic_convention_gives_no_rows(tmp_path, stated, actual):
    x, y, z = to_unit_vector(130, 20)
    gains = {"ambix": [1, y, z, x], "fuma": [0.5**0.5, x, y, z]}[actual]
    samples = add_noise(np.outer(make_bursts(2), gains))
    with pytest.warns(AuricleWarning, match=f"try the array {actual}"):
        assert not len(locate_samples(samples, stated))
    assert_one_source(locate_samples(samples, check_samples(tmp_path, samples, stated).array), 130, 20)


def test_common_mode_noise_gives_no_track():
    samples = add_noise(render_plane_wave(make_voice(3), RING, 55, 10))
    samples += np.random.default_rng(1).normal(0, 0.006, (len(samples), 1))
    with pytest.warns(AuricleWarning, match="common-mode noise"):
        assert_one_source(locate_samples(samples, RING), 55, 10, 5)
