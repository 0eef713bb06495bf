"""Test signals from first principles. Nothing here uses Auricle's steering or simulator."""

import numpy as np
from scipy import signal, special

RATE = 16000
SPEED = 343.0


def to_unit_vector(azimuth_deg, elevation_deg=0.0):
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1
    )


def make_ring(count, radius):
    return radius * to_unit_vector(np.arange(count) * 360 / count)


def make_bursts(duration_s=1.5, seed=0, rate=RATE):
    """Return noise whose level changes every 50 ms, like speech."""
    rng = np.random.default_rng(seed)
    sample_count = round(duration_s * rate)
    levels = np.repeat(0.1 + rng.random(sample_count // (rate // 20) + 1) ** 3, rate // 20)[:sample_count]
    return 0.1 * levels * rng.normal(size=sample_count)


def apply_response(sound, response, rate=RATE):
    """Filter to shape (samples, channels). `response(frequencies)` has shape (frequencies, channels)."""
    size = len(sound) + 512
    gains = response(np.fft.rfftfreq(size, 1 / rate))
    return np.fft.irfft(np.fft.rfft(sound, size)[:, None] * gains, size, axis=0)[: len(sound)]


def render_plane_wave(sound, positions, azimuth_deg, elevation_deg=0.0, rate=RATE):
    """Render a plane wave, which reaches the microphones nearer to the source first."""
    lead_s = np.asarray(positions) @ to_unit_vector(azimuth_deg, elevation_deg) / SPEED
    return apply_response(sound, lambda f: np.exp(2j * np.pi * f[:, None] * lead_s), rate)


def compute_sphere_response(frequencies, positions, direction):
    """Return the pressure on a rigid sphere, as the incident plus the scattered wave."""
    radius = np.linalg.norm(positions, axis=1).mean()
    n = np.arange(18)
    x = np.maximum(2 * np.pi * frequencies[:, None] * radius / SPEED, 1e-2)
    j = special.spherical_jn(n, x)
    dj = special.spherical_jn(n, x, True)
    h = j - 1j * special.spherical_yn(n, x)
    dh = dj - 1j * special.spherical_yn(n, x, True)
    cosines = positions @ direction / np.linalg.norm(positions, axis=1)
    return ((2 * n + 1) * 1j**n * (j - dj * h / dh)) @ special.eval_legendre(n[:, None], cosines)


def render_sphere_wave(sound, positions, azimuth_deg, elevation_deg=0.0):
    return apply_response(
        sound, lambda f: compute_sphere_response(f, positions, to_unit_vector(azimuth_deg, elevation_deg))
    )


def render_moving_wave(sound, positions, azimuth_deg):
    """Render a plane wave with one azimuth per sample."""
    upsampled = signal.resample_poly(sound, 16, 1)
    times = (
        np.arange(len(sound))[:, None] + to_unit_vector(azimuth_deg) @ np.transpose(positions) / SPEED * RATE
    )
    return np.interp(16 * times, np.arange(len(upsampled)), upsampled)


def make_diffuse_noise(positions, samples):
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=(samples, len(positions))), axis=0)
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    coherence = np.sinc(2 * np.fft.rfftfreq(samples, 1 / RATE)[:, None, None] * distances / SPEED)
    mixing = np.linalg.cholesky(coherence + 1e-6 * np.eye(len(positions)))
    return np.fft.irfft((mixing @ spectrum[..., None])[..., 0], axis=0)


def add_noise(samples, level=3e-4, seed=99):
    return samples + level * np.random.default_rng(seed).normal(size=samples.shape)


def compute_errors_deg(tracks, azimuth_deg, elevation_deg=0.0):
    actual = to_unit_vector(np.nan_to_num(tracks.azimuth_deg), np.nan_to_num(tracks.elevation_deg))
    return np.degrees(
        np.arccos(np.clip((actual * to_unit_vector(azimuth_deg, elevation_deg)).sum(-1), -1, 1))
    )


def assert_one_source(tracks, azimuth_deg, elevation_deg=0.0, tolerance_deg=2.5):
    assert tracks.ids == [1]
    assert len(tracks) >= (1 if np.isnan(tracks.time_s[0]) else 7 * tracks.duration_s)
    assert np.median(compute_errors_deg(tracks, azimuth_deg, elevation_deg)) < tolerance_deg


RING = make_ring(4, 0.04)
TETRAHEDRON = 0.04 * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def render_point_source(sound, positions, source):
    """Render a spherical wave from `source`, with the timing and level that it has at the origin."""
    distances = np.linalg.norm(np.asarray(positions) - source, axis=1)
    delays_s = (distances - np.linalg.norm(source)) / SPEED
    size = len(sound) + 2048
    gains = (
        np.exp(-2j * np.pi * np.fft.rfftfreq(size, 1 / RATE)[:, None] * delays_s)
        * np.linalg.norm(source)
        / distances
    )
    return np.fft.irfft(np.fft.rfft(sound, size)[:, None] * gains, size, axis=0)[: len(sound)]
