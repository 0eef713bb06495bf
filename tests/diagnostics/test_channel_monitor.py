import numpy as np
import pytest
from waves import (
    RING,
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    make_ring,
    render_plane_wave,
)

from auricle import AuricleWarning, InputError, Locator, load_array, locate


def render_device(name, duration_s=1.5):
    array = load_array(name)
    samples = np.zeros((round(duration_s * 16000), array.required_channel_count))
    samples[:, array.channel_indices] = add_noise(
        render_plane_wave(make_bursts(duration_s), array.positions, 50, 30)
    )
    return samples


def locate_as_stream(samples, array):
    locator = Locator(array, 16000)
    return [frame for block in np.array_split(samples, 30) for frame in locator.push(block)] + locator.flush()


for_file_and_stream = pytest.mark.parametrize(
    "run", [lambda samples, array: locate(samples, array, sample_rate=16000), locate_as_stream]
)


@for_file_and_stream
def test_channel_count_error_names_both_counts_and_matching_presets(run):
    with pytest.raises(
        InputError, match=r"has 6 channels but em32 needs 32.*respeaker-usb4 and respeaker-xvf3800"
    ):
        run(render_device("respeaker-usb4"), "em32")
    with pytest.raises(InputError, match="has 6 channels but fuma needs 4, 9 or 16"):
        run(render_device("respeaker-usb4"), "fuma")


@for_file_and_stream
@pytest.mark.parametrize(("shift", "silent"), [(2, "1 and 2"), (4, "3 and 4"), (6, "5 and 6")])
def test_shifted_channels_are_named(run, shift, silent):
    with pytest.raises(
        InputError, match=f"channels {silent} are silent, which does not match respeaker-hat6"
    ):
        run(np.roll(render_device("respeaker-hat6"), shift, axis=1), "respeaker-hat6")


def test_silent_raw_channels_are_named():
    samples = np.zeros((24000, 6))
    samples[:, :2] = make_bursts()[:, None]
    with pytest.raises(InputError, match="channels 3, 4, 5 and 6 are silent"):
        locate(samples, "respeaker-xvf3800", sample_rate=16000)
    # A stream may start with silence.
    with pytest.warns(AuricleWarning, match="channels 3, 4, 5 and 6 are silent"):
        assert not any(frame.sources for frame in locate_as_stream(samples, "respeaker-xvf3800"))


@pytest.mark.parametrize("residual", [0, 0.25, np.random.default_rng(0).normal(0, 1e-5, 24000)])
@pytest.mark.parametrize("causal", [False, True])
def test_one_dead_microphone_is_dropped(residual, causal):
    samples = render_device("respeaker-usb4")
    samples[:, 3] = residual
    with pytest.warns(AuricleWarning, match="channel 4 is silent and left out") as warnings:
        assert_one_source(locate(samples, "respeaker-usb4", sample_rate=16000, causal=causal), 50, 30)
    assert len(warnings) == 1


@pytest.mark.parametrize(("method", "min_confidence"), [("music", 0), ("pinna", 0.5)])
def test_microphone_dropout_loses_no_frame(method, min_confidence):
    positions = make_ring(6, 0.046)
    samples = add_noise(render_plane_wave(make_bursts(20), positions, 50, 30))
    samples[2 * 16000 : 14 * 16000, 0] = 0
    with pytest.warns(AuricleWarning, match="channel 1 is silent"):
        tracks = locate(samples, positions, sample_rate=16000, method=method, sources=1, min_confidence=0)
    np.testing.assert_allclose(tracks.time_s, np.arange(200) / 10 + 0.05)
    assert compute_errors_deg(tracks, 50, 30)[tracks.confidence >= min_confidence].max() < 6


@for_file_and_stream
def test_pair_with_a_dead_microphone_is_refused(run):
    with pytest.raises(InputError, match="channel 2 is silent, which leaves fewer than two"):
        run(np.outer(make_bursts(), [1, 0]), "pair:0.08")


@for_file_and_stream
@pytest.mark.parametrize("array", [RING, "ambix"])
def test_duplicated_mono_is_refused(run, array):
    with pytest.raises(InputError, match="the channels are identical"):
        run(np.outer(make_bursts(), np.ones(4)), array)


@pytest.mark.parametrize("static", [False, True])
def test_late_geometry_mismatch_keeps_earlier_rows(static):
    samples = add_noise(render_plane_wave(make_bursts(20), RING, 50, 10))
    samples[8 * 16000 : 13 * 16000, 1] = 0
    samples[13 * 16000 :, 1] = np.roll(samples[13 * 16000 :, 1], 8)
    with (
        pytest.warns(AuricleWarning, match="channel 2 is silent"),
        pytest.warns(AuricleWarning, match="from 12.8 s on"),
    ):
        tracks = locate(samples, RING, sample_rate=16000, method="music", static=static)
    assert np.median(tracks.azimuth_deg) == pytest.approx(50, abs=2)
    assert len(tracks) == 1 if static else np.count_nonzero(tracks.time_s < 8) >= 78
    assert not (tracks.time_s > 12.8).any()
