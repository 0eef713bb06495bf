import contextlib
import json

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sofa_files import write_sofa
from waves import TETRAHEDRON, add_noise, assert_one_source, make_bursts, render_plane_wave, to_unit_vector

from auricle import InputError, load_array, locate
from auricle.geometry.directions import build_fibonacci_sphere

CORNERS = [[0.04, 0, 0], [0, 0.03, 0], [-0.04, 0, 0.01], [0, -0.03, 0]]
ODAS = """
# a comment with mu = (9, 9, 9)
raw: { fS = 16000; nChannels = 6; interface: { type = "file"; path = "a#b}.raw"; } }
mapping: { map: (2, 3, 5, 4); }
general: {
  samplerate: { mu = 16000; sigma2 = 0.01; };
  speedofsound: { mu = 340.0; sigma2 = 25.0; };
  mics = (
    { mu = ( +0.04, +0.0, +0.0 ); sigma2 = ( +0.0, +0.0 ); direction = ( 0, 0, 1 ); },  // first
    { mu = ( 0, 3E-2, 0 ); }, /* { mu = (1, 1, 1); }, */
    { mu = [ -0.04, 0, 0.01 ]; },
    { mu = ( 0, -0.03, 0 ); }
  );
};
"""
XML = "".join(f'<pos Name="P" x="\t{x} " y="{y}" z="{z}"/>' for x, y, z in CORNERS)


def write_and_load(directory, name, text):
    (directory / name).write_text(text, encoding="utf-8")
    return load_array(directory / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"positions": CORNERS})),
        ("a.JSON", "\ufeff" + json.dumps({"Positions": (np.array(CORNERS) * 100).tolist(), "unit": "CM"})),
        ("a.json", json.dumps({"positions": np.transpose(CORNERS).tolist(), "channels": None})),
        ("a.csv", "0.04,0,0\n0,0.03,0\n-0.04,0,0.01\n0,-0.03,0\n"),
        ("a.csv", "0.04, 0, 0\r\n\r\n0, 0.03, 0\r\n-0.04, 0, 0.01\r\n0, -0.03, 0"),
        ("a.csv", "My array, 2 of 3\n\nX;Y;Z\n0,04;0;0\n0;0,03;0\n;;\n-0,04;0;0,01\n0;-0,03;0\n"),
        ("a.csv", "name,z (mm),x (mm),y (mm)\nfront,0,40,0\nleft,0,0,30\nback,10,-40,0\nright,0,0,-30\n"),
        ("a.csv", "1,0.04,0,0\n2,0,0.03,0\n3,-0.04,0,0.01\n4,0,-0.03,0\n"),
        ("a.csv", "x,0.04,0,-0.04,0\ny,0,0.03,0,-0.03\nz,0,0,0.01,0\n"),
        ("a.csv", "0.04,0,-0.04,0\n0,0.03,0,-0.03\n0,0,0.01,0\n"),
        ("a.csv", "x,y,z\n[cm],[cm],[cm]\n4,0,0\n0,3,0\n-4,0,1\n0,-3,0\n"),
        ("a.txt", "# x_cm y_cm z_cm\n 4  0 0\n 0  3 0\n-4  0 1\n 0 -3 0\n"),
        ("a.tsv", "x\ty\tz\n0.04\t0\t0\n0\t0.03\t0\n-0.04\t0\t0.01\n0\t-0.03\t0\n"),
        ("a.xml", f'<?xml version="1.1" encoding="utf-8"?><MicArray name="a"><!-- c -->{XML}</MicArray>'),
        ("a.cfg", ODAS),
    ],
)
def test_all_formats_give_the_same_positions(tmp_path, name, text):
    np.testing.assert_allclose(write_and_load(tmp_path, name, text).positions, CORNERS, atol=1e-12)


def test_odas_channel_map_and_speed_of_sound(tmp_path):
    array = write_and_load(tmp_path, "a.cfg", ODAS)
    assert (array.channels, array.channel_count, array.speed_of_sound) == ((2, 3, 5, 4), 6, 340)


def test_channel_column_sets_the_channel_map(tmp_path):
    assert write_and_load(tmp_path, "a.csv", "channel,x,y\n4,0.1,0\n2,0,0\n").channels == (4, 2)


def test_preset_overrides_positions_and_accepts_a_radius(tmp_path):
    array = write_and_load(
        tmp_path, "a.json", json.dumps({"preset": "zylia-zm1", "positions": CORNERS, "radius_m": 0.056})
    )
    np.testing.assert_allclose(np.linalg.norm(array.positions, axis=1), [0.056] * 19, rtol=1e-3)


def test_shape_channel_order():
    np.testing.assert_allclose(load_array("pair:0.08").positions[:, 0], [-0.04, 0.04])
    np.testing.assert_allclose(load_array("line:3:0.05").positions[:, 0], [-0.05, 0, 0.05])
    np.testing.assert_allclose(
        load_array("circle:4:0.1").positions[:2], [[0.1, 0, 0], [0, 0.1, 0]], atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.json",
            '{"positions": [[0,0,0],[0.1,0,0],[0,0.1,0],[0.1,0,0]]}',
            "microphones 2 and 4 are at the same",
        ),
        ("a.json", '{"positions": [[-40,0,0],[40,0,0]]}', '80 m across.*"unit": "cm"'),
        ("a.csv", "x,y,z\n-32,0,0\n32,0,0\n", "64 m across.*x_mm"),
        ("a.json", '{"positions": [[0,0,0],[0.1,0]]}', "one row of x, y, z"),
        ("a.json", '{"positions": [[0,0,0],[NaN,0,0]]}', "finite"),
        ("a.json", '{"preset": "em32", "rotation": [0,0,0]}', "'rotation' is unknown; use rotation_deg"),
        ("a.json", '{"preset": "ps-eye", "channels": [0,1,2,3]}', "counted from 1"),
        ("a.json", '{"preset": "ps-eye", "channels": [1,2,3]}', "3 channels are listed for 4"),
        ("a.json", '{"preset": "uma8", "channel_count": 6}', "uses channel 7"),
        ("a.json", '{"positions": [[0.1,0,0],[0,0.05,0]], "baffle": "rigid-sphere"}', "one radius"),
        ("a.json", '{"preset": "em23"}', "did you mean em32"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", json.dumps([[n / 100, 0, 0] for n in range(129)]), "2 to 128 microphones"),
        ("a.json", " " * 1_000_001, "over 1 MB"),
        ("a.csv", "x,y,z\n0,0,0\n0.1,,0\n", "line 3 needs a number under 'y'"),
        ("a.csv", "x,y,z\n0,04,0,0\n-0,04,0,0\n", "decimal commas"),
        ("a.csv", "1,0.1,0\n2,0,0.1\n3,0,0\n", "first column"),
        ("a.csv", "x_cm,y_mm\n1,0\n0,1\n", "use one of m, cm and mm"),
        ("a.csv", "#VALUE!,0,0\n0.1,0,0\n0,0.1,0\n", "line 1"),
        ("a.xml", "<MicArray/>", "needs a <pos"),
        ("a.cfg", "general: { mics = ( { mu = (0, 0, 0); }", "brackets"),
        ("a.sofa", "text", "not a SOFA file"),
        ("a.yaml", "positions: []", "must end in"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_is_refused_with_its_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        write_and_load(tmp_path, name, text)


@pytest.mark.parametrize(
    "text", ["pair:80", "line:5", "circle:1000000:0.1", "pair:nan", "pair:-1", "line:1:0.1"]
)
def test_invalid_shape_is_refused(text):
    with pytest.raises(InputError):
        load_array(text)


TOKENS = [
    *'xyz,;\t\n "#{}()[]=:',
    "0.1",
    "-2",
    "1e999",
    "mu",
    "mics",
    "general",
    "channel",
    '"positions"',
    "<pos",
]


@settings(max_examples=300)
@given(st.sampled_from([".csv", ".cfg", ".json", ".xml"]), st.lists(st.sampled_from(TOKENS), max_size=30))
def test_readers_return_an_array_or_raise_input_error(tmp_path_factory, suffix, tokens):
    with contextlib.suppress(InputError):
        assert np.isfinite(
            write_and_load(tmp_path_factory.getbasetemp(), "fuzz" + suffix, "".join(tokens)).positions
        ).all()


@pytest.mark.parametrize("positions", [TETRAHEDRON, 0 * TETRAHEDRON])
def test_measured_responses_are_interpolated(tmp_path, positions):
    write_sofa(tmp_path / "a.sofa", build_fibonacci_sphere(600), positions)
    array = write_and_load(tmp_path, "a.json", '{"sofa": "a.sofa"}')
    samples = add_noise(render_plane_wave(make_bursts(), TETRAHEDRON, 52, -17) * [1, 0.7, -1, 1.2])
    for method, tolerance_deg in (("srp-phat", 1), ("pinna", 1)):
        assert_one_source(locate(samples, array, sample_rate=16000, method=method), 52, -17, tolerance_deg)


def test_sofa_with_an_emitter_axis_gives_the_same_response(tmp_path):
    write_sofa(path := tmp_path / "a.sofa", build_fibonacci_sphere(50))
    expected = load_array(path).response(1000, [[1, 0, 0]])
    with h5py.File(path, "r+") as file:
        file["Data.IR"] = file.pop("Data.IR")[()][..., None]
    np.testing.assert_allclose(load_array(path).response(1000, [[1, 0, 0]]), expected)


def test_hark_microphones_are_ordered_by_id(tmp_path):
    elements = '<position x="0.1" y="0" z="0" id="1"/><position x="0" y="0.2" z="0" id="0"/>'
    text = f'<hark_xml><positions type="microphone" coordinate="cartesian">{elements}</positions></hark_xml>'
    assert write_and_load(tmp_path, "a.xml", text).positions.tolist() == [[0, 0.2, 0], [0.1, 0, 0]]
    with pytest.raises(InputError, match="HARK file has tsp positions"):
        write_and_load(tmp_path, "a.xml", text.replace('"microphone"', '"tsp"'))


@pytest.mark.parametrize(
    ("positions", "direction", "azimuth", "elevation"),
    [
        ([[0.04, 0, 0], [0, 0.04, 0], [-0.04, 0, 0]], "(0, 0, -1)", 50, -30),
        ([[0, 0.04, 0], [0, 0, 0.04], [0, -0.04, 0]], "(-1, 0, 0)", 150, 20),
        ([[0, 0.04, 0], [0, -0.04, 0]], "(-1, 0, 0)", 150, 0),
    ],
)
def test_odas_direction_selects_the_reported_side(tmp_path, positions, direction, azimuth, elevation):
    microphones = ",".join(f"{{mu = {tuple(position)}; direction = {direction};}}" for position in positions)
    array = write_and_load(tmp_path, "a.cfg", f"general: {{mics = ({microphones});}};")
    samples = add_noise(render_plane_wave(make_bursts(), np.array(positions), azimuth, elevation))
    assert_one_source(locate(samples, array, sample_rate=16000, method="music"), azimuth, elevation)


def test_responses_on_one_circle_give_no_elevation(tmp_path):
    write_sofa(tmp_path / "a.sofa", to_unit_vector(np.arange(0, 360, 5)))
    tracks = locate(
        add_noise(render_plane_wave(make_bursts(), TETRAHEDRON, -133) * [1, 0.7, -1, 1.2]),
        tmp_path / "a.sofa",
        sample_rate=16000,
    )
    assert_one_source(tracks, -133, tolerance_deg=1)
    assert np.isnan(tracks.elevation_deg).all()
