"""Segments, speaker turns and the followed talker."""

import numpy as np
import pytest
from waves import RING, add_noise, render_plane_wave

from auricle import InputError, Locator, Tracks, load_array, locate
from auricle.results.turns import summarize_tracks
from auricle.simulation.voice import synthesize_voice


def make_tracks(*stretches):
    """Each stretch is a track id, a range of frames, an azimuth and a speech probability."""
    rows = sorted(
        (frame / 10 + 0.05, track, *values) for track, frames, *values in stretches for frame in frames
    )
    time_s, track, azimuth, speech = np.array(rows).T
    columns = time_s, track.astype(int), azimuth, np.nan * azimuth, 1 + 0 * azimuth
    return Tracks(*columns, 4.97, "pinna", load_array(RING), None, speech_probability=speech)


TRACKS = make_tracks(
    (1, range(2, 8), 179, 0.9),
    (1, range(13, 19), -179, 0.9),  # After a pause of 0.5 s.
    (1, range(25, 27), 170, 0.9),
    (2, range(50), 30, 0.1),
    (3, range(40, 42), 90, 0.9),
)


def test_segments_bridge_short_pauses_and_average_on_the_circle():
    assert "".join(TRACKS.format_text("segments")).splitlines() == [
        "start_s,end_s,track,azimuth_deg,elevation_deg",
        "0.00,4.97,2,30.00,",
        "0.20,1.90,1,180.00,",
        "2.50,2.70,1,170.00,",
        "4.00,4.20,3,90.00,",
    ]


def test_rttm_has_only_speech_and_no_fragments(tmp_path):
    TRACKS.save(tmp_path / "a.rttm")
    assert (tmp_path / "a.rttm").read_text().splitlines() == [
        "SPEAKER recording 1 0.20 1.70 <NA> <NA> 1 <NA> <NA>",
        "SPEAKER recording 1 2.50 0.20 <NA> <NA> 1 <NA> <NA>",
    ]
    with pytest.raises(InputError, match="cannot tell speech"):
        make_tracks((1, range(9), 0, np.nan)).to_rttm(tmp_path / "b.rttm")
    assert not (tmp_path / "b.rttm").exists()


def test_summary_has_a_line_per_track():
    assert summarize_tracks(TRACKS, 4.97)[:2] == [
        "track 2: azimuth 30, other sound, active for 5.0 s",
        "track 1: azimuth 179, speech, active for 1.4 s",
    ]


def test_follow_holds_the_talker_through_pauses_and_ignores_a_fan():
    voice = synthesize_voice(32000, np.random.default_rng(0))
    turns = [
        render_plane_wave(np.pad(0.05 * voice / voice.std(), (0, 16000)), RING, angle) for angle in (20, 120)
    ]
    fan = render_plane_wave(np.random.default_rng(1).normal(0, 0.01, 96000), RING, -100)
    samples = add_noise(np.concatenate(turns) + fan)
    tracks = locate(samples, RING, sample_rate=16000, follow=True, causal=True)
    np.testing.assert_allclose(tracks.time_s, 5.95 - np.arange(len(tracks))[::-1] / 10)
    assert len(tracks) > 54
    assert np.abs(tracks.azimuth_deg[tracks.time_s < 3] - 20).max() < 4
    assert np.abs(tracks.azimuth_deg[tracks.time_s > 3.6] - 120).max() < 4
    assert not tracks.confidence[tracks.time_s > 5.4].any()
    locator = Locator(RING, 16000, follow=True)
    frames = [frame for block in np.split(samples, 75) for frame in locator.push(block)] + locator.flush()
    assert [row for frame in frames for row in frame.sources] == list(tracks)
