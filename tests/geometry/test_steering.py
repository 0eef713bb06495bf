import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from waves import compute_sphere_response, to_unit_vector

from auricle import Array, load_array
from auricle.geometry.directions import build_fibonacci_sphere, build_rotation_matrix, from_angles, to_angles
from auricle.geometry.encoding import compute_diffuse_covariance, compute_harmonic_encoder
from auricle.geometry.harmonics import compute_sn3d

azimuths = st.floats(-179.9, 180)
elevations = st.floats(-89, 89)


@given(azimuths, elevations)
def test_angles_round_trip(azimuth, elevation):
    assert to_angles(from_angles(azimuth, elevation)) == pytest.approx((azimuth, elevation), abs=1e-6)


def test_rotations_are_right_handed_with_yaw_last():
    assert build_rotation_matrix(90) @ [1, 0, 0] == pytest.approx([0, 1, 0])
    assert build_rotation_matrix(0, 90) @ [1, 0, 0] == pytest.approx([0, 0, -1])
    assert build_rotation_matrix(90, 0, 90) @ [0, 0, 1] == pytest.approx([1, 0, 0])


def test_nearer_microphone_leads_in_phase():
    first, second = load_array("pair:0.0343").response(1000, [1, 0, 0])[0, :, 0]
    assert np.angle(second / first) == pytest.approx(2 * np.pi * 1000 * 1e-4, rel=1e-5)


@given(azimuths, elevations)
def test_rigid_sphere_matches_the_scattering_series(azimuth, elevation):
    em32 = load_array("em32")
    frequencies = np.array([60.0, 1000, 4000, 8000])
    expected = compute_sphere_response(frequencies, em32.positions, to_unit_vector(azimuth, elevation))
    np.testing.assert_allclose(
        em32.response(frequencies, to_unit_vector(azimuth, elevation))[..., 0], expected, atol=1e-3
    )


@given(azimuths, elevations)
def test_harmonics_match_scipy(azimuth, elevation):
    actual = compute_sn3d(7, to_unit_vector(azimuth, elevation)[None])[:, 0]
    for n in range(8):
        for m in range(-n, n + 1):
            value = special.sph_harm_y(n, abs(m), np.radians(90 - elevation), np.radians(azimuth))
            value *= (-1) ** m * np.sqrt(4 * np.pi / (2 * n + 1) * (2 if m else 1))
            assert actual[n * n + n + m] == pytest.approx(value.imag if m < 0 else value.real, abs=1e-9)


@given(azimuths, elevations)
def test_fuma_matches_the_published_formulas(azimuth, elevation):
    x, y, z = to_unit_vector(azimuth, elevation)
    tilt = np.sqrt(135 / 256) * (5 * z * z - 1)
    twist = np.sqrt(27 / 4) * z
    expected = [
        *(np.sqrt(0.5), x, y, z),
        *(1.5 * z * z - 0.5, 2 * z * x, 2 * y * z, x * x - y * y, 2 * x * y),
        *(z * (5 * z * z - 3) / 2, tilt * x, tilt * y, twist * (x * x - y * y), twist * 2 * x * y),
        *(x * (x * x - 3 * y * y), y * (3 * x * x - y * y)),
    ]
    np.testing.assert_allclose(
        load_array("fuma").for_channel_count(16).response(500, [x, y, z]).ravel(), expected, atol=1e-6
    )


def test_diffuse_coherence_of_a_pair_is_a_sinc():
    frequencies = np.linspace(100, 8000, 20)
    coherence = compute_diffuse_covariance(load_array("pair:0.08"), frequencies)[:, 0, 1]
    np.testing.assert_allclose(coherence, np.sinc(2 * frequencies * 0.08 / 343), atol=0.02)


def test_encoder_recovers_plane_wave_harmonics():
    em32 = load_array("em32")
    direction = to_unit_vector(40, 20)
    pressure = compute_sphere_response(np.array([2000.0]), em32.positions, direction)[0]
    actual = compute_harmonic_encoder(em32, np.array([2000.0]), 1, 1e-4)[0] @ pressure
    np.testing.assert_allclose(actual, [1, *(np.sqrt(3) * direction[[1, 2, 0]])], atol=0.02)


@pytest.mark.parametrize(
    ("positions", "rotation", "source", "reported"),
    [
        ([[-1, 0, 0], [1, 0, 0]], (0, 0, 0), (-120, 0), (120, np.nan)),
        ([[1, 0, 0], [-1, 0, 0]], (0, 0, 0), (0, 60), (60, np.nan)),
        ([[-1, 0, 0], [1, 0, 0]], (0, 0, 0), (180, 0), (180, np.nan)),
        ([[0, -1, 0], [0, 1, 0]], (0, 0, 0), (-150, 0), (-30, np.nan)),
        ([[-1, 0, 0], [1, 0, 0]], (180, 0, 0), (60, 0), (-60, np.nan)),
        ([[0, 0, 1], [0, 0, -1]], (0, 0, 0), (70, -25), (np.nan, -25)),
        ([[1, 0, 0], [0, 1, 0], [-1, 0, 0]], (0, 0, 0), (70, -33), (70, 33)),
        ([[1, 0, 0], [0, 1, 0], [-1, 0, 0]], (0, 0, 180), (70, 33), (70, -33)),
        ([[0, 1, 0], [0, 0, 1], [0, -1, 0]], (0, 0, 0), (150, 10), (30, 10)),
        ([[1, 0, 0], [0, 0, 1], [-1, 0, 0]], (0, 0, 0), (-40, -10), (40, -10)),
    ],
)
def test_lines_and_planes_report_the_stated_side(positions, rotation, source, reported):
    array = Array.from_positions(positions, unit="cm", rotation_deg=rotation)
    np.testing.assert_allclose(array.coverage.compute_angles(to_unit_vector(*source)), reported, atol=1e-4)


def test_fibonacci_sphere_is_isotropic():
    points = build_fibonacci_sphere(500)
    np.testing.assert_allclose(points.T @ points / 500, np.eye(3) / 3, atol=2e-3)
