"""Wide arrays, against spherical waves from first principles."""

import numpy as np
import pytest
import soundfile
from waves import (
    RING,
    add_noise,
    assert_one_source,
    compute_errors_deg,
    make_bursts,
    make_ring,
    render_plane_wave,
    render_point_source,
    to_unit_vector,
)

from auricle import AuricleWarning, InputError, locate

LINE = np.outer(np.arange(8) - 3.5, [0.35, 0, 0])
UNEVEN_GROUND = make_ring(6, 9) + np.outer([1, -1, 0, 1, -1, 0], [0, 0, 0.3])


@pytest.mark.parametrize(
    ("positions", "azimuth", "elevation", "distance_m"),
    [
        (make_ring(8, 1.25), -140, 0, 2),
        (LINE, 62, 0, 1.8),
        (UNEVEN_GROUND, 100, 25, 14),
        (UNEVEN_GROUND, 10, 60, 5),
    ],
)
def test_near_source_has_direction_and_distance(positions, azimuth, elevation, distance_m):
    source = distance_m * to_unit_vector(azimuth, elevation)
    tracks = locate(
        add_noise(render_point_source(make_bursts(), positions, source), 3e-3), positions, sample_rate=16000
    )
    assert_one_source(tracks, azimuth, elevation, 3)
    assert np.median(tracks.distance_m) == pytest.approx(distance_m, rel=0.03)


def test_two_sources_and_a_far_one_without_distance(run_cli):
    positions = make_ring(8, 1)
    near = render_point_source(make_bursts(2, 1), positions, 2.5 * to_unit_vector(30, 20))
    soundfile.write(
        "a.wav", add_noise(near + render_plane_wave(make_bursts(2, 2), positions, -90, 20)), 16000
    )
    header, *rows = run_cli("locate", "a.wav", "--array", "circle:8:1", "--static", "--details")[
        1
    ].splitlines()
    assert header.endswith("speech_probability,level_db,distance_m")
    distances = {round(float(row.split(",")[2])): row.split(",")[-1] for row in rows}
    assert distances.keys() == {30, -90}
    assert (float(distances[30]), distances[-90]) == (pytest.approx(2.5, abs=0.1), "")


def test_noise_gives_nothing_and_a_tone_no_wrong_direction():
    positions = make_ring(5, 3)
    assert not len(locate(add_noise(np.zeros((48000, 5))), positions, sample_rate=16000))
    tone = 0.1 * np.sin(2 * np.pi * 3100 * np.arange(24000) / 16000)
    with pytest.warns(AuricleWarning, match="ambiguous"):
        tracks = locate(add_noise(render_plane_wave(tone, positions, 30), 0.01), positions, sample_rate=16000)
    assert not (compute_errors_deg(tracks, 30) > 10).any()


def test_centimeters_given_as_meters_are_noticed():
    samples = add_noise(render_plane_wave(make_bursts(3), RING, 30))
    with pytest.warns(AuricleWarning, match="as if the unit were cm"):
        assert not len(locate(samples, 100 * RING, sample_rate=16000))


@pytest.mark.parametrize("method", ["pinna", "music"])
def test_plane_wave_methods_refuse_a_very_wide_array(method):
    with pytest.raises(InputError, match="near-field"):
        locate(np.zeros((1600, 6)), UNEVEN_GROUND, sample_rate=16000, method=method)
