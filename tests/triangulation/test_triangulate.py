"""Triangulation, against spherical waves from first principles."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from talkers import make_voice
from waves import RING, add_noise, render_point_source

from auricle import InputError, triangulate
from auricle.triangulation.site import load_site

TALKERS = np.array([[0.5, 2.0, 1.6], [2.6, 1.7, 1.6]])
CENTERS = np.array([[0, 0, 1.0], [3, 0, 1.0], [1.5, 4, 1.0]])
QUARTER_TURN = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])


def render_array(positions, center, talkers=TALKERS, offset=0):
    images = [
        render_point_source(make_voice(3, seed), positions, talker - center)
        for seed, talker in enumerate(talkers)
    ]
    return np.roll(add_noise(sum(images)), offset, axis=0)


def build_site(count, array="circle:4:0.04"):
    return {"arrays": [{"array": array, "position_m": center.tolist()} for center in CENTERS[:count]]}


@pytest.mark.parametrize("array_count", [2, 3])
def test_two_talkers_give_no_ghosts_despite_a_clock_offset(array_count):
    recordings = [
        render_array(RING, center, offset=640 * index) for index, center in enumerate(CENTERS[:array_count])
    ]
    positions = triangulate(build_site(array_count), recordings, sample_rate=16000)
    errors_m = np.linalg.norm(
        np.column_stack([positions.x_m, positions.y_m, positions.z_m])[:, None] - TALKERS, axis=2
    )
    assert np.bincount(errors_m.argmin(axis=1)).min() >= 12
    assert errors_m.min(axis=1).max() < 0.3
    assert set(positions.track) == {1, 2}


def test_rotated_pairs_give_no_height(run_cli):
    pair = np.array([[-0.04, 0, 0], [0.04, 0, 0]])
    talker = np.array([[1.0, 1.5, 1.0]])
    site = build_site(2, pair.tolist())
    site["arrays"][1]["rotation_deg"] = [90, 0, 0]
    Path("site.json").write_text(json.dumps(site))
    soundfile.write("a.wav", render_array(pair, CENTERS[0], talker), 16000)
    soundfile.write("b.wav", render_array(pair @ QUARTER_TURN, CENTERS[1], talker), 16000)
    status, output, _ = run_cli("triangulate", "site.json", "a.wav", "b.wav", "--plot", "a.png")
    header, *rows = output.splitlines()
    assert (status, header) == (0, "time_s,track,x_m,y_m,z_m,confidence")
    table = np.genfromtxt(rows, delimiter=",")
    np.testing.assert_allclose(np.median(table[:, 2:4], axis=0), [1, 1.5], atol=0.1)
    assert np.isnan(table[:, 4]).all()


def test_silence_gives_no_rows_and_mismatches_get_one_error():
    noise = add_noise(np.zeros((16000, 4)))
    assert not len(triangulate(build_site(2), [noise, noise], sample_rate=16000))
    for recordings, cause in (
        ([noise], "2 arrays, but 1"),
        ([noise, noise[:, :3]], "3 channels"),
        ([noise, np.tile(noise, (4, 1))], "start together"),
    ):
        with pytest.raises(InputError, match=cause):
            triangulate(build_site(2), recordings, sample_rate=16000)


VALUES = st.recursive(
    st.none() | st.floats() | st.sampled_from(["pair:0.08", "x" * 5000, "", "a.json"]),
    lambda values: (
        st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["positions", "x"]), values)
    ),
    max_leaves=6,
)


@given(st.sampled_from(["array", "position_m", "rotation_deg", "yaw"]), VALUES)
def test_any_site_is_loaded_or_refused(key, value):
    site = build_site(2)
    site["arrays"][0][key] = value
    try:
        assert np.isfinite(load_site(site)[0].rotation).all()
    except InputError as error:
        assert "\n" not in str(error)
