import numpy as np
import pytest
from scipy import special
from waves import RING, make_bursts, render_sphere_wave, to_unit_vector

from auricle import Array, load_array
from auricle.features.harmonic import HarmonicExtractor
from auricle.geometry.directions import build_fibonacci_sphere

EXTRACTOR = HarmonicExtractor()
EM32 = load_array("em32")
DEGREES = np.repeat(np.arange(4), [1, 3, 5, 7])
SOUND = make_bursts(0.5)


def compute_reference_harmonics(azimuth_deg, elevation_deg):
    """Return real N3D harmonics in ACN order, from SciPy's complex ones."""
    orders = np.arange(16) - DEGREES * (DEGREES + 1)
    values = special.sph_harm_y(DEGREES, abs(orders), np.radians(90 - elevation_deg), np.radians(azimuth_deg))
    values = values * np.sqrt(4 * np.pi * np.where(orders, 2, 1)) * (-1.0) ** orders
    return np.where(orders < 0, values.imag, values.real)


def compute_roll_off():
    """Return the gain (bins, harmonics) of the regularized inverse of the em32's mode strength."""
    x = 2 * np.pi * np.arange(16, 125)[:, None] * 31.25 * 0.042 / 343
    slope = special.spherical_jn(DEGREES, x, True) - 1j * special.spherical_yn(DEGREES, x, True)
    return 1 / (1 + (0.05 * x**2 * abs(slope)) ** 2)


def compute_features(array, sound, **options):
    return EXTRACTOR.compute_features(array, sound.T.astype("f"), **options)


def normalize_by_order_0(values):
    """Return the coefficients relative to order 0, shape (bins, harmonics)."""
    values = values[..., 0] + 1j * values[..., 1]
    return (values * values[..., :1].conj()).sum(0) / (abs(values[..., :1]) ** 2).sum(0)


def assert_plane_wave(values, azimuth, elevation, bins=slice(None), tolerance=0.06):
    expected = (
        compute_roll_off() * compute_reference_harmonics(azimuth, elevation) / compute_roll_off()[:, :1]
    )[bins]
    assert (
        np.linalg.norm(normalize_by_order_0(values[:, bins]) - expected, axis=1)
        / np.linalg.norm(expected, axis=1)
    ).max() < tolerance


@pytest.mark.parametrize("direction", [(30, 20), (-110, -55)])
def test_plane_wave_gives_its_harmonics_on_every_array(direction):
    assert_plane_wave(
        compute_features(EM32, render_sphere_wave(SOUND, EM32.positions, *direction)), *direction
    )
    for order in (3, 4):
        ambix = SOUND[:, None] * np.pad(
            compute_reference_harmonics(*direction) / np.sqrt(2 * DEGREES + 1), (0, (order + 1) ** 2 - 16)
        )
        assert_plane_wave(
            compute_features(load_array("ambix").for_channel_count(ambix.shape[1]), ambix),
            *direction,
            tolerance=0.01,
        )
    small = Array.from_positions(
        0.03 * build_fibonacci_sphere(24), baffle="rigid-sphere", rotation_deg=(40, 10, 0)
    )
    assert_plane_wave(
        compute_features(small, render_sphere_wave(SOUND, small.positions, *direction)),
        *direction,
        tolerance=0.15,
    )


def test_augmentation_rotates_features_and_targets_together():
    values = compute_features(EM32, render_sphere_wave(SOUND, EM32.positions, 30, 20))
    rng = np.random.default_rng(0)
    augmented = [EXTRACTOR.augment_rotation(values, to_unit_vector(30, 20), rng) for _ in range(60)]
    for rotated, (x, y, z) in augmented[:4]:
        assert_plane_wave(rotated, np.degrees(np.arctan2(y, x)), np.degrees(np.arcsin(z)))
    assert np.linalg.norm(np.mean([target for _, target in augmented], axis=0)) < 0.3


@pytest.mark.parametrize("band_hz", [(0, 8000), (1000, 1300)])
def test_gate_passes_a_weak_source_and_blocks_noise(band_hz):
    noise = np.random.default_rng(0).normal(size=(8000, 32))
    source = render_sphere_wave(SOUND, EM32.positions, 30, 20)
    assert not EXTRACTOR.compute_gate(
        compute_features(EM32, noise, band_hz=band_hz), build_fibonacci_sphere(200)
    ).any()
    assert not EXTRACTOR.compute_gate(compute_features(EM32, 0 * noise), to_unit_vector(30, 20))
    weak = compute_features(EM32, noise + source / source.std(), band_hz=band_hz)
    assert EXTRACTOR.compute_gate(weak, to_unit_vector([30, -150], [20, 0])).tolist() == [1, 0]


def test_only_third_order_arrays_are_supported():
    dome = build_fibonacci_sphere(64)[:28]
    supported = [
        EM32,
        EM32.subset(np.arange(1, 32)),
        load_array("zylia-zm1"),
        load_array("fuma").for_channel_count(16),
    ]
    unsupported = [
        load_array("ambix").for_channel_count(9),
        load_array("dcase-mic"),
        load_array(RING),
        load_array(0.04 * build_fibonacci_sphere(32)),
    ]
    unsupported.append(Array.from_positions(0.04 * dome, baffle="rigid-sphere"))
    assert all(len(EXTRACTOR.select_microphones(array)) == array.microphone_count for array in supported)
    assert all(EXTRACTOR.select_microphones(array) is None for array in unsupported)
