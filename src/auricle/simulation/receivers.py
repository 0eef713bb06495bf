"""Array responses to point sources: spherical waves for open and rigid-sphere arrays, else plane waves."""

from functools import lru_cache

import numpy as np
from scipy import fft

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.harmonics import compute_rigid_modes, compute_truncation_order
from auricle.geometry.steering import MeasuredSteering, OpenSteering, RigidSphereSteering, compute_phasors
from auricle.simulation.kernels import LEAD, add_impulses, compute_sphere_weights

_SPAN = 256  # Arrivals within this many samples share one FFT.
_MAX_CHUNK_VALUES = 1_000_000


def compute_microphone_offsets(array: Array) -> FloatArray:
    """Return the positions (microphones, 3), in meters, relative to a sphere's center or the centroid."""
    on_sphere = isinstance(array.steering, RigidSphereSteering)
    return array.positions - (0 if on_sphere else array.positions.mean(axis=0))


def compute_filter_length(array: Array) -> int:
    """Return an FFT size that holds the response of `array` to arrivals spread over `_SPAN` samples."""
    ringing = 3 * array.aperture_m / array.speed_of_sound * SAMPLE_RATE
    if isinstance(steering := array.steering, MeasuredSteering):
        ringing = SAMPLE_RATE * (
            steering.impulse_responses.shape[2] / steering.sample_rate + steering.delays_s.max()
        )
    return max(2 * _SPAN, fft.next_fast_len(_SPAN + 3 * LEAD + int(ringing), real=True))


def compute_band_weights(bands_hz: tuple[float, ...], size: int) -> FloatArray:
    """Return triangular weights over log frequency that sum to 1, shape (bands, size / 2 + 1)."""
    octaves = np.log2(np.maximum(fft.rfftfreq(size, 1 / SAMPLE_RATE), 1))
    return np.array([np.interp(octaves, np.log2(bands_hz), row) for row in np.eye(len(bands_hz))], np.float32)


class Receiver:
    """Sums point sources into impulse responses, which are delayed by LEAD samples.

    Args:
        array: The microphones.
        bands_hz: Center frequencies of the sources' gains.
        sample_count: Length of the responses.
    """

    def __init__(self, array: Array, bands_hz: tuple[float, ...], sample_count: int) -> None:
        self._array = array
        self._bands_hz = bands_hz
        self._sample_count = sample_count
        self._samples_per_m = SAMPLE_RATE / array.speed_of_sound
        self._is_open = isinstance(array.steering, OpenSteering)
        self._microphones = compute_microphone_offsets(array)
        self._buffer_length = sample_count + (2 * LEAD + 2 if self._is_open else compute_filter_length(array))
        self._responses = self._create_buffer()

    def add(self, offsets: FloatArray, gains: FloatArray) -> None:
        """Add sources at `offsets` (n, 3), in meters in the array's frame, with `gains` (n, bands)."""
        if self._is_open:
            add_impulses(self._responses, offsets, gains, self._microphones, self._samples_per_m)
            return
        size = compute_filter_length(self._array)
        delays = np.linalg.norm(offsets, axis=1) * self._samples_per_m
        order = np.argsort(delays)
        order = order[delays[order] < self._sample_count]
        max_chunk_size = _MAX_CHUNK_VALUES // (size // 2 * max(self._array.microphone_count, 16)) + 1
        while len(order):
            start = max(int(delays[order[0]]) - LEAD, 0)
            count = np.searchsorted(delays[order[:max_chunk_size]], start + _SPAN)
            chunk = order[:count]
            order = order[count:]
            amplitudes = (gains[chunk] * (self._samples_per_m / delays[chunk, None])).astype(np.float32)
            spectra = compute_arrival_spectra(
                self._array,
                offsets[chunk],
                delays[chunk] + LEAD - start,
                compute_band_weights(self._bands_hz, size).T @ amplitudes.T,
            )
            self._responses[:, 0, start : start + size] += fft.irfft(spectra.T, size)

    def pop_responses(self) -> FloatArray:
        """Return the accumulated responses, shape (microphones, samples), and reset them."""
        responses = self._responses
        self._responses = self._create_buffer()
        if responses.shape[1] == 1:
            return responses[:, 0, : self._sample_count]
        size = fft.next_fast_len(self._buffer_length + 2 * _SPAN, real=True)
        spectra = (fft.rfft(responses, size) * compute_band_weights(self._bands_hz, size)).sum(axis=1)
        return fft.irfft(spectra, size)[:, : self._sample_count]

    def _create_buffer(self) -> FloatArray:
        return np.zeros(
            (len(self._microphones), len(self._bands_hz) if self._is_open else 1, self._buffer_length),
            np.float32,
        )


def compute_arrival_spectra(
    array: Array, offsets: FloatArray, delays: FloatArray, amplitudes: FloatArray
) -> ComplexArray:
    """Sum the spectra of point sources at the microphones.

    Args:
        array: The microphones.
        offsets: Source positions in meters, shape (n, 3).
        delays: In samples, shape (n,).
        amplitudes: Shape (bins, n), for an FFT of `compute_filter_length(array)` samples.

    Returns:
        Shape (bins, microphones).
    """
    cycles = fft.rfftfreq(compute_filter_length(array))
    roll_off = np.sin(np.pi / 2 * np.minimum((0.5 - cycles) / 0.03, 1)) ** 2  # Keeps the impulses short.
    arrivals = compute_phasors(-2 * np.pi * np.outer(cycles, delays)) * (
        amplitudes * roll_off[:, None].astype(np.float32)
    )
    directions = normalize(offsets)
    if not isinstance(array.steering, RigidSphereSteering):
        return (array.response(cycles * SAMPLE_RATE, directions) @ arrivals[..., None])[..., 0]
    wavenumbers, modes = _compute_sphere_modes(
        array.steering.radius_m, array.speed_of_sound, compute_filter_length(array)
    )
    weights = compute_sphere_weights(modes, wavenumbers, np.linalg.norm(offsets, axis=1), arrivals)
    cosines = (directions @ normalize(array.positions).T).astype(np.float32)
    legendre = np.moveaxis(np.polynomial.legendre.legvander(cosines, modes.shape[1] - 1), 2, 0)
    parts = weights.reshape(2 * len(modes), -1) @ legendre.reshape(-1, array.microphone_count)
    return parts[::2] + np.complex64(1j) * parts[1::2]


@lru_cache(maxsize=8)
def _compute_sphere_modes(
    radius_m: float, speed_of_sound: float, size: int
) -> tuple[FloatArray, ComplexArray]:
    wavenumbers = np.maximum(2 * np.pi * fft.rfftfreq(size, 1 / SAMPLE_RATE) / speed_of_sound, 0.05)
    order = compute_truncation_order(wavenumbers[-1] * radius_m)
    modes = compute_rigid_modes(order, wavenumbers * radius_m) * (2 * np.arange(order + 1) + 1)
    # Negligible modes are zeroed, because denormal numbers slow down the products.
    return wavenumbers, np.where(np.abs(modes) > 1e-12, modes, 0)
