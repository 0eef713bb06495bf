import numpy as np
import pytest
from waves import (
    add_noise,
    assert_one_source,
    make_bursts,
    render_plane_wave,
    render_sphere_wave,
    to_unit_vector,
)

from auricle import load_array, locate
from auricle.geometry.presets import list_preset_names
from auricle.geometry.steering import RigidSphereSteering

# Per device: the channel count, then the channels that a horizontal source at azimuth 40 reaches first and
# last, derived from the manufacturer's coordinates.
FRONT_LEFT = {
    "dcase-mic": (4, 1, 4),
    "em32": (32, 2, 18),
    "em64": (64, 23, 44),
    "locata-dicit": (15, 1, 14),
    "locata-eigenmike": (32, 4, 20),
    "locata-hearing-aids": (4, 3, 2),
    "locata-robot": (12, 12, 4),
    "matrix-creator": (8, 7, 3),
    "matrix-voice": (8, 5, 8),
    "ps-eye": (4, 4, 1),
    "respeaker-hat4": (4, 3, 1),
    "respeaker-hat6": (8, 6, 3),
    "respeaker-usb4": (6, 4, 2),
    "respeaker-usb7": (8, 7, 4),
    "respeaker-xvf3800": (6, 3, 5),
    "uma16": (16, 9, 2),
    "uma8": (8, 3, 6),
    "zylia-zm1": (19, 7, 11),
}


def test_every_device_is_covered():
    assert {*FRONT_LEFT, "ambix", "fuma"} == set(list_preset_names())


@pytest.mark.parametrize("name", FRONT_LEFT)
def test_source_at_40_degrees_is_located(name):
    array = load_array(name)
    channel_count, first, last = FRONT_LEFT[name]
    lead = (array.positions @ to_unit_vector(40)).round(6)
    assert (array.channel_indices[[lead.argmax(), lead.argmin()]] + 1).tolist() == [first, last]

    wave = render_sphere_wave if isinstance(array.steering, RigidSphereSteering) else render_plane_wave
    elevation = 0 if array.coverage.kind == "line" else 25
    samples = np.zeros((16000, channel_count))
    samples[:, array.channel_indices] = add_noise(wave(make_bursts(1), array.positions, 40, elevation))
    classical = "music" if array.coverage.kind in ("line", "flat") else "srp-phat"
    assert_one_source(locate(samples, name, sample_rate=16000, method=classical), 40, elevation)
    assert_one_source(locate(samples, name, sample_rate=16000), 40, elevation, tolerance_deg=10)


@pytest.mark.parametrize("method", ["srp-phat", "music", "mvdr", "dpd-music", "intensity"])
def test_ambisonic_order_follows_the_channel_count(method):
    x, y, z = to_unit_vector(40, 25)
    root = np.sqrt(3)
    second = [root * x * y, root * y * z, 1.5 * z * z - 0.5, root * x * z, root / 2 * (x * x - y * y)]
    for name, gains in [
        ("ambix", [1, y, z, x]),
        ("fuma", [0.5**0.5, x, y, z]),
        ("ambix", [1, y, z, x, *second]),
    ]:
        assert_one_source(
            locate(np.outer(make_bursts(), gains), name, sample_rate=16000, method=method),
            40,
            25,
            tolerance_deg=1,
        )


def test_silent_harmonic_is_not_a_dead_channel():
    assert_one_source(locate(np.outer(make_bursts(), [1, 1, 0, 0]), "ambix", sample_rate=16000), 90)
