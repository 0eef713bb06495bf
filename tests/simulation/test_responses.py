"""Impulse responses against pyroomacoustics, SMIR-Generator and closed forms."""

import numpy as np
import pyroomacoustics as pra
import pytest
from scipy import signal
from waves import TETRAHEDRON, to_unit_vector

from auricle import Array, InputError, load_array
from auricle.simulation import Acoustics, Room, Trajectory, impulse_response

PRA_LAG = 40
EXACT = Acoustics(exact=True)
# SMIR-Generator's responses at 1, 2 and 4 kHz for em32 capsules 1, 2, 8 and 29, by reflection order.
SMIR = {
    0: [
        [0.224602 + 0.436350j, 0.130643 + 0.515333j, 0.231528 + 0.428998j, 0.381600 + 0.097729j],
        [-0.159508 + 0.587065j, -0.394175 + 0.509050j, -0.139797 + 0.588905j, 0.369808 + 0.239237j],
        [-0.673922 - 0.149569j, -0.412083 - 0.624269j, -0.677997 - 0.105703j, 0.301634 + 0.362225j],
    ],
    2: [
        [0.473078 + 0.534348j, 0.318301 + 0.558403j, 0.284498 + 0.547578j, 0.655261 + 0.386664j],
        [-0.264302 + 1.115613j, -0.458948 + 0.729890j, 0.070524 + 0.710797j, 0.276701 + 0.625204j],
        [-0.461386 - 0.442691j, -0.300395 - 0.383202j, -0.489138 + 0.439350j, 0.253888 + 0.078440j],
    ],
}


def compute_spectrum(response, frequencies_hz):
    return np.exp(-2j * np.pi * np.outer(frequencies_hz, np.arange(len(response))) / 16000) @ response


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def apply_bandpass(response, low=200, high=7500):
    return signal.sosfilt(signal.butter(4, [low, high], "band", fs=16000, output="sos"), response, axis=0)


def estimate_rt60_s(response):
    """Estimate the RT60 from the Schroeder curve between -5 and -35 dB."""
    level = 10 * np.log10(np.cumsum((response**2).sum(axis=1)[::-1])[::-1] + 1e-30)
    used = np.flatnonzero((level < level[0] - 5) & (level > level[0] - 35))
    return -60 / np.polyfit(used / 16000, level[used], 1)[0]


@pytest.mark.parametrize("seed", range(6))
def test_exact_mode_matches_pyroomacoustics(seed, monkeypatch):
    monkeypatch.setitem(pra.parameters._constants, "rir_hpf_enable", False)
    rng = np.random.default_rng(seed)
    size = rng.uniform([4, 5, 3], [10, 8, 6])
    absorption = rng.uniform(0.1, 0.7, 6)
    center = size * rng.uniform(0.1, 0.35, 3)
    source = size * rng.uniform(0.6, 0.9, 3)
    order = 4 * seed
    walls = dict(zip(["west", "east", "south", "north", "floor", "ceiling"], map(pra.Material, absorption)))
    oracle = pra.ShoeBox(size, fs=16000, materials=walls, max_order=order)
    oracle.add_source(source).add_microphone_array((center + TETRAHEDRON).T).compute_rir()
    actual = impulse_response(Room(size, absorption), TETRAHEDRON, center, source, Acoustics(True, order))
    for actual_response, (expected_response,) in zip(actual.T, oracle.rir):
        assert (
            compute_relative_error(
                actual_response,
                np.pad(expected_response, (0, len(actual_response)))[PRA_LAG:][: len(actual_response)],
            )
            < 0.01
        )


@pytest.mark.parametrize(
    ("order", "acoustics"), [(0, Acoustics()), (0, Acoustics(True, 0)), (2, Acoustics(True, 2))]
)
def test_sphere_matches_smir(order, acoustics):
    room = Room([6, 8, 3], 1 - np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4]) ** 2 if acoustics.exact else 1)
    response = impulse_response(room, "em32", [2.5, 3.5, 1.4], [4.1, 5.2, 1.9], acoustics)
    np.testing.assert_allclose(
        compute_spectrum(response[:, [0, 1, 7, 28]], [1000, 2000, 4000]), SMIR[order], rtol=1e-3
    )


def test_fast_mode_early_reflections_match_exact_mode():
    placement = Room.from_rt60([6, 8, 3], 0.4), "em32", [2.5, 3.5, 1.4], [4.1, 5.2, 1.9]
    fast = impulse_response(*placement)
    exact = impulse_response(*placement, Acoustics(True, duration_s=0.06))
    assert compute_relative_error(fast[:640], exact[:640]) < 0.003


@pytest.mark.parametrize(
    ("room", "array"),
    [
        (Room.from_rt60([4, 5, 3], 0.2), TETRAHEDRON),
        (Room.from_rt60([7, 6, 4], 0.6), TETRAHEDRON),
        (Room.from_rt60([6, 8, 3], 1.0), "pair:0.08"),
        (Room.from_rt60([10, 8, 6], 0.3), TETRAHEDRON),
        (Room.from_rt60([10, 8, 6], 1.3), TETRAHEDRON),
        (Room([5, 7, 3], [0.1, 0.2, 0.15, 0.4, 0.7, 0.3]), TETRAHEDRON),
        (Room.from_rt60([6, 8, 3], 0.25), "dcase-mic"),
        (Room.from_rt60([6, 8, 3], 0.25), "ambix"),
    ],
)
def test_fast_mode_decay_and_level_match_exact_mode(room, array):
    placement = array, room.size_m * [0.31, 0.42, 0.37], room.size_m * [0.68, 0.73, 0.55]
    direct = apply_bandpass(impulse_response(Room(room.size_m, 1), *placement))
    fast = apply_bandpass(impulse_response(room, *placement))
    exact = apply_bandpass(impulse_response(room, *placement, EXACT))
    assert estimate_rt60_s(fast) == pytest.approx(estimate_rt60_s(exact), rel=0.1)
    fast_drr, exact_drr = (
        10 * np.log10((direct**2).sum() / ((response**2).sum() - (direct**2).sum()))
        for response in (fast, exact)
    )
    assert fast_drr == pytest.approx(exact_drr, abs=1.5)


def test_tail_has_diffuse_coherence():
    room = Room.from_rt60([5, 4, 3], 3)
    rng = np.random.default_rng(0)
    tails = np.stack(
        [impulse_response(room, "pair:0.1", [2, 2, 1], [4, 3, 2], rng=rng)[2000:18000] for _ in range(8)]
    )
    frequencies, cross = signal.csd(tails[..., 0], tails[..., 1], 16000, nperseg=128)
    power = signal.welch(tails[..., 0], 16000, nperseg=128)[1]
    np.testing.assert_allclose(
        (cross.sum(0) / power.sum(0))[2:-1], np.sinc(2 * frequencies * 0.1 / 343)[2:-1], atol=0.1
    )


@pytest.mark.parametrize("acoustics", [Acoustics(), EXACT])
def test_band_decay_matches_a_room_with_that_absorption(acoustics):
    placement = (TETRAHEDRON, [2, 2, 1], [4, 3, 2])
    size = [6, 5, 3]
    response = impulse_response(Room(size, [[0.25, 0.5]], (1000, 3000)), *placement, acoustics)
    for absorption, band in ((0.25, (200, 800)), (0.5, (4500, 7000))):
        uniform = impulse_response(Room(size, absorption), *placement, EXACT)
        assert estimate_rt60_s(apply_bandpass(response, *band)) == pytest.approx(
            estimate_rt60_s(apply_bandpass(uniform, *band)), rel=0.15
        )


def test_ambisonic_response_follows_array_yaw():
    response = impulse_response(
        Room([6, 5, 3], 1),
        "ambix",
        Trajectory([2, 2, 1], yaw_deg=90),
        [2, 2, 1] + 2 * to_unit_vector(120, 20),
    )
    x, y, z = to_unit_vector(30, 20)
    expected = np.array([1, y, z, x]) / 2 * np.exp(-2j * np.pi * 1234 * 2 / 343)
    np.testing.assert_allclose(compute_spectrum(response, [1234])[0], expected, atol=1e-3)


@pytest.mark.parametrize(("yaw_deg", "gains"), [(180, [1, 1]), (0, [0.55, 0.15])])
def test_talker_directivity_attenuates_the_rear(yaw_deg, gains):
    talker = Trajectory([4, 2, 1], yaw_deg)
    response = impulse_response(
        Room([6, 5, 3], 1), [[0, -0.01, 0], [0, 0.01, 0]], [2, 2, 1], talker, Acoustics(directivity=1)
    )
    np.testing.assert_allclose(2 * np.abs(compute_spectrum(response, [1000, 5000])[:, 0]), gains, atol=0.03)


@pytest.mark.parametrize("array", ["pair:0.08", "dcase-mic"])
@pytest.mark.parametrize("acoustics", [Acoustics(), EXACT])
def test_direct_path_exists_in_a_large_dry_room(array, acoustics):
    room = Room.from_rt60([15, 30, 6], 0.32)
    response = impulse_response(room, array, [7, 3, 3], [7, 26, 3], acoustics)[:, 0]
    assert np.abs(response).argmax() == pytest.approx(23 / 343 * 16000, abs=3)
    assert np.linalg.norm(response[1063:1083]) > 0.9 / 23


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Room.from_rt60([15, 30, 6], 0.2), "no walls give.*use 0.31 to"),
        (lambda: Room.from_rt60([5, 4, 3], -1), "no walls give"),
        (lambda: Room([5, 4], 0.5), "three lengths"),
        (lambda: Room([5, 4, 3], 1.5), "from 0 to 1"),
        (
            lambda: impulse_response(Room([5, 4, 3], 0.5), "em32", [2, 2, 1], [6, 2, 1]),
            r"source at \(6, 2, 1\) is outside",
        ),
        (
            lambda: impulse_response(Room([5, 4, 3], 0.5), "pair:1", [0.2, 2, 1], [3, 2, 1]),
            "a microphone.*outside",
        ),
        (
            lambda: impulse_response(Room([5, 4, 3], 0.5), "em32", [2, 2, 1], [2, 2, 1.03]),
            "increase the distance",
        ),
        (
            lambda: impulse_response(Room.from_rt60([2, 2, 2], 9), "pair:0.1", [1, 1, 1], [1, 0.5, 1], EXACT),
            "image sources",
        ),
    ],
)
def test_invalid_requests_are_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_array_mounting_is_applied():
    mounted = Array.from_positions(load_array("pair:0.2").positions, rotation_deg=(90, 0, 0))
    response = impulse_response(Room([6, 5, 3], 1), mounted, [2, 1, 1], [2, 4, 1])
    assert np.abs(response).argmax(axis=0).tolist() == [round(3.1 / 343 * 16000), round(2.9 / 343 * 16000)]
