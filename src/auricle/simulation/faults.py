"""Deviations of real arrays and rooms from their descriptions."""

from dataclasses import replace

import numpy as np
from scipy import fft, signal

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.steering import OpenSteering, RigidSphereSteering, compute_phasors
from auricle.simulation.recipe import FaultRecipe
from auricle.simulation.room import Room

_BANDS_HZ = (250.0, 1000.0, 4000.0)
_MAX_BODY_RADIUS_M = 0.12
# The delay is in samples.
_ECHO_COUNT = 2
_MAX_ECHO_DELAY = 12


def perturb_array(array: Array, faults: FaultRecipe, rng: np.random.Generator) -> Array:
    """Return `array` with the random position errors and hidden rigid sphere that `faults` specifies."""
    steering = array.steering
    if isinstance(steering, OpenSteering) and rng.random() < faults.baffle:
        centered = steering.positions - steering.positions.mean(axis=0)
        radii = np.linalg.norm(centered, axis=1)
        if 0.9 * radii.max() < radii.min() and radii.max() <= _MAX_BODY_RADIUS_M:
            steering = RigidSphereSteering(centered)
    if faults.position_m and isinstance(steering, OpenSteering | RigidSphereSteering):
        errors = rng.normal(0, faults.position_m, steering.positions.shape)
        steering = replace(steering, positions=steering.positions + errors)
    return replace(array, steering=steering)


def perturb_room(room: Room, faults: FaultRecipe, rng: np.random.Generator) -> Room:
    """Return `room` with absorption that varies by wall and frequency, keeping the mean at 1 kHz."""
    if room.is_anechoic or not (faults.wall_spread or faults.absorption_tilt):
        return room
    areas = np.repeat(room.volume_m3 / room.size_m, 2)
    walls = 1 + faults.wall_spread * rng.uniform(-1, 1, 6)
    absorption = room.absorption * (walls / np.average(walls, weights=areas))[:, None]
    if not faults.absorption_tilt:
        return Room(room.size_m, absorption.clip(0, 0.99))
    # Most materials absorb more at higher frequencies.
    slopes = faults.absorption_tilt * rng.uniform(-0.5, 1, (6, 1))
    return Room(room.size_m, (absorption * 2 ** (slopes * [-1, 0, 1])).clip(0, 0.99), _BANDS_HZ)


def sample_channel_errors(
    microphone_count: int, faults: FaultRecipe, rng: np.random.Generator
) -> ComplexArray:
    """Return a random complex gain per microphone, shape (microphone_count, 1)."""
    gains = 10 ** (rng.normal(0, faults.gain_db, (microphone_count, 1)) / 20)
    return gains.astype(np.float32) * compute_phasors(
        np.radians(rng.normal(0, faults.phase_deg, (microphone_count, 1)))
    )


def sample_hum(sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return mains hum at a random level from -10 to 25 dB, shape (sample_count,)."""
    period = round(SAMPLE_RATE / rng.choice([50, 60]))
    harmonics = np.arange(1, rng.integers(2, 60))
    spectrum = harmonics ** -rng.uniform(0, 1.5) * compute_phasors(rng.uniform(0, 2 * np.pi, len(harmonics)))
    cycle = fft.irfft(np.append(0, spectrum), period)
    return np.resize(10 ** (rng.uniform(-10, 25) / 20) * cycle / cycle.std(), sample_count).astype(np.float32)


def add_scattering(signals: FloatArray, microphone_count: int, rng: np.random.Generator) -> FloatArray:
    """Add short echoes, as from a device's case, to one source's `signals` (channels, samples).

    The echoes differ between microphones and grow with frequency, because small objects do not scatter long
    waves. A channel after the first `microphone_count` belongs to the first microphone.
    """
    echoes = np.zeros((microphone_count, _MAX_ECHO_DELAY + 2), np.float32)
    delays = rng.integers(1, _MAX_ECHO_DELAY + 1, (microphone_count, _ECHO_COUNT))
    np.put_along_axis(echoes, delays, rng.uniform(0.1, 0.4) * rng.uniform(-1, 1, delays.shape), 1)
    echoes = echoes[np.arange(len(signals)) % microphone_count]
    return (
        signals
        + signal.oaconvolve(signals, np.diff(echoes, prepend=echoes[:, :1]), axes=1)[:, : signals.shape[1]]
    )


def apply_channel_errors(audio: FloatArray, factors: ComplexArray) -> FloatArray:
    """Apply the gains and frequency-independent phase shifts `factors` to `audio` (microphones, samples)."""
    if not factors.imag.any():
        return audio * factors.real
    size = fft.next_fast_len(audio.shape[1] + 256, real=True)
    return fft.irfft(fft.rfft(audio, size) * factors, size)[:, : audio.shape[1]]
