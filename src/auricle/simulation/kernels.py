"""The simulator's inner loops, compiled by Numba."""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.jit import compile_kernel

LEAD = 40  # Pre-ringing of a band-limited impulse, in samples.
_TAPS = 2 * LEAD + 2
_PHASES = 32
_times = np.arange(_TAPS) - LEAD - np.arange(_PHASES + 1)[:, None] / _PHASES
_window = np.cos(np.pi / 2 * np.minimum(np.abs(_times) / LEAD, 1)) ** 2
# Row p is a windowed sinc, delayed by LEAD + p / _PHASES samples.
_IMPULSES = (np.sinc(_times) * _window).astype(np.float32)

Axis = tuple[
    IntArray, FloatArray, FloatArray
]  # Per image along one axis: its room cell, its offset and its gain per band.


@compile_kernel()
def combine_axes(
    x: Axis, y: Axis, z: Axis, radius: float, max_order: int
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return the fields of `Images` for all images within `radius` and `max_order`, except the source."""
    max_count = len(x[0]) * len(y[0]) * len(z[0])
    band_count = x[2].shape[1]
    offsets = np.empty((max_count, 3))
    gains = np.empty((max_count, band_count), np.float32)
    mirrored = np.empty((max_count, 3), np.int8)
    count = 0
    for i in range(len(x[0])):
        for j in range(len(y[0])):
            remaining_squared = radius * radius - x[1][i] ** 2 - y[1][j] ** 2
            order = abs(x[0][i]) + abs(y[0][j])
            for k in range(len(z[0]) if remaining_squared >= 0 and order <= max_order else 0):
                if z[1][k] ** 2 <= remaining_squared and 0 < order + abs(z[0][k]) <= max_order:
                    offsets[count, 0] = x[1][i]
                    offsets[count, 1] = y[1][j]
                    offsets[count, 2] = z[1][k]
                    mirrored[count, 0] = 1 - 2 * (x[0][i] & 1)
                    mirrored[count, 1] = 1 - 2 * (y[0][j] & 1)
                    mirrored[count, 2] = 1 - 2 * (z[0][k] & 1)
                    for band in range(band_count):
                        gains[count, band] = x[2][i, band] * y[2][j, band] * z[2][k, band]
                    count += 1
    return offsets[:count], gains[:count], mirrored[:count]


@compile_kernel(fastmath=True)
def add_impulses(
    responses: FloatArray,
    offsets: FloatArray,
    gains: FloatArray,
    microphones: FloatArray,
    samples_per_m: float,
) -> None:
    """Add each image's spherical wave to the responses, delayed by LEAD samples.

    Args:
        responses: Updated in place, shape (microphones, bands, samples).
        offsets: Image positions in meters, shape (images, 3).
        gains: Shape (images, bands).
        microphones: Positions in meters, shape (microphones, 3).
        samples_per_m: Sample rate over the speed of sound.
    """
    for microphone in range(len(microphones)):
        x, y, z = microphones[microphone]
        for image in range(len(offsets)):
            distance = np.sqrt(
                (offsets[image, 0] - x) ** 2 + (offsets[image, 1] - y) ** 2 + (offsets[image, 2] - z) ** 2
            )
            start, phase, fraction = _split_delay(distance * samples_per_m)
            if start + _TAPS > responses.shape[2]:
                continue
            before = _IMPULSES[phase]
            after = _IMPULSES[phase + 1]
            for band in range(gains.shape[1]):
                gain = np.float32(gains[image, band] / distance)
                first = gain - gain * fraction
                second = gain * fraction
                target = responses[microphone, band, start : start + _TAPS]
                for tap in range(_TAPS):
                    target[tap] += first * before[tap] + second * after[tap]


@compile_kernel(fastmath=True)
def apply_variable_delay(
    signal: FloatArray, distances: FloatArray, step: int, samples_per_m: float
) -> FloatArray:
    """Propagate a signal over time-varying distances, with 1/r attenuation.

    Args:
        signal: Shape (samples,).
        distances: In meters, sampled every `step` samples, shape (receivers, points).
        step: Samples between distances.
        samples_per_m: Sample rate over the speed of sound.

    Returns:
        Shape (receivers, samples).
    """
    output = np.zeros((len(distances), len(signal)), np.float32)
    reversed_signal = np.zeros(len(signal) + 2 * _TAPS, np.float32)
    reversed_signal[_TAPS:-_TAPS] = signal[::-1]
    for receiver in range(len(distances)):
        for sample in range(len(signal)):
            point = sample // step
            position = sample % step / step
            distance = (1 - position) * distances[receiver, point] + position * distances[receiver, point + 1]
            delay, phase, fraction = _split_delay(distance * samples_per_m)
            start = len(signal) - 1 + _TAPS - (sample - delay + LEAD)
            if start + _TAPS <= len(reversed_signal):
                history = reversed_signal[start : start + _TAPS]
                before = _IMPULSES[phase]
                after = _IMPULSES[phase + 1]
                total = np.float32(0)
                for tap in range(_TAPS):
                    total += history[tap] * (before[tap] + fraction * (after[tap] - before[tap]))
                output[receiver, sample] = total / distance
    return output


@compile_kernel(inline="always")
def _split_delay(delay: float) -> tuple[int, int, np.float32]:
    """Split `delay` into whole samples, a row of `_IMPULSES`, and the fraction towards the next row."""
    quantized = int(delay * _PHASES)
    return quantized // _PHASES, quantized % _PHASES, np.float32(delay * _PHASES - quantized)


@compile_kernel(fastmath=True)
def compute_sphere_weights(
    modes: ComplexArray, wavenumbers: FloatArray, distances: FloatArray, arrivals: ComplexArray
) -> FloatArray:
    """Multiply rigid-sphere modes by each image's spectrum and near-field factor.

    That factor is h_n(kR) over its far-field form, computed by the Hankel recurrence.

    Args:
        modes: Shape (bins, degrees).
        wavenumbers: In rad/m, shape (bins,).
        distances: In meters, shape (images,).
        arrivals: Shape (bins, images).

    Returns:
        Real and imaginary parts, shape (bins, 2, degrees, images).
    """
    weights = np.empty((len(modes), 2, modes.shape[1], len(distances)), np.float32)
    for index in range(len(modes)):
        inverse = 1 / (wavenumbers[index] * distances)
        real = arrivals[index].real.astype(np.float64)
        imag = arrivals[index].imag.astype(np.float64)
        lower_real = real.copy()
        lower_imag = imag.copy()
        for n in range(modes.shape[1]):
            mode = modes[index, n]
            for image in range(len(distances)):
                x = real[image]
                y = imag[image]
                ratio = (2 * n + 1) * inverse[image]
                weights[index, 0, n, image] = mode.real * x - mode.imag * y
                weights[index, 1, n, image] = mode.real * y + mode.imag * x
                real[image] = lower_real[image] + ratio * y
                imag[image] = lower_imag[image] - ratio * x
                lower_real[image] = x
                lower_imag[image] = y
    return weights
