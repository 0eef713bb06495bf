"""Kernels that reduce spectra to whitened time-frequency patches. They process all bands in parallel.

A planar array has shape (..., microphones, 2, BAND_COUNT), with the real and imaginary parts as rows.
"""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.simd import LANE_COUNT, broadcast, is_greater, load, maximum, sqrt, store
from auricle.features.bands import BAND_COUNT, BAND_EDGES
from auricle.jit import IN_PLACE, compile_kernel

_WIDTHS = np.diff(BAND_EDGES).astype(np.float32)
_MAX_WIDTH = int(_WIDTHS[-1])
_EPSILON = 1e-36


def to_planar(values: ComplexArray) -> FloatArray:
    """Convert `values` (BAND_COUNT, ...) to shape (..., 2, BAND_COUNT)."""
    parts = np.ascontiguousarray(values, np.complex64)[..., None].view(np.float32)
    return np.ascontiguousarray(np.moveaxis(parts, 0, -1))


def compute_patches(spectra: ComplexArray, whitening: FloatArray) -> FloatArray:
    """Return each patch's residual amplitude and dominant wave, shape (steps, bands, 1 + microphones, 2).

    Args:
        spectra: Shape (microphones, steps, bins).
        whitening: A planar matrix per band, shape (microphones, microphones, 2, BAND_COUNT).
    """
    microphone_count, step_count, _ = spectra.shape
    patches = np.empty((step_count, BAND_COUNT, 1 + microphone_count, 2), np.float32)
    scratch = np.zeros((3, _MAX_WIDTH, microphone_count, 2, BAND_COUNT), np.float32)
    _compute_patches(spectra, whitening, scratch, patches)
    return patches


@compile_kernel("void(f4[:, :, :, ::1], f4[:, :, ::1], f4[:, :, ::1], i8)", **IN_PLACE)
def whiten(matrix: FloatArray, source: FloatArray, output: FloatArray, band: int) -> None:
    """Write the product of the planar `matrix` and `source` to `output`, for one vector from `band` on."""
    for row in range(len(matrix)):
        real0 = real1 = imaginary0 = imaginary1 = broadcast(0)
        for column in range(len(matrix)):
            real0 = real0 + load(matrix, (row, column, 0, band)) * load(source, (column, 0, band))
            real1 = real1 + load(matrix, (row, column, 1, band)) * load(source, (column, 1, band))
            imaginary0 = imaginary0 + load(matrix, (row, column, 0, band)) * load(source, (column, 1, band))
            imaginary1 = imaginary1 + load(matrix, (row, column, 1, band)) * load(source, (column, 0, band))
        store(output, (row, 0, band), real0 - real1)
        store(output, (row, 1, band), imaginary0 + imaginary1)


@compile_kernel(**IN_PLACE)
def compute_inner_product(first: FloatArray, second: FloatArray, band: int) -> tuple[FloatArray, FloatArray]:
    """Return the parts of `first`^H `second`, which are planar, for one vector from `band` on."""
    real = imaginary = broadcast(0)
    for row in range(len(first)):
        first_real = load(first, (row, 0, band))
        first_imaginary = load(first, (row, 1, band))
        real = (
            real + first_real * load(second, (row, 0, band)) + first_imaginary * load(second, (row, 1, band))
        )
        imaginary = (
            imaginary
            + first_real * load(second, (row, 1, band))
            - first_imaginary * load(second, (row, 0, band))
        )
    return real, imaginary


@compile_kernel(**IN_PLACE)
def add_scaled(
    output: FloatArray,
    keep: FloatArray,
    source: FloatArray,
    real: FloatArray,
    imaginary: FloatArray,
    band: int,
) -> None:
    """Compute `output` = `keep` `output` + (`real` + j `imaginary`) `source`, for the vector at `band`."""
    for row in range(len(output)):
        source_real = load(source, (row, 0, band))
        source_imaginary = load(source, (row, 1, band))
        store(
            output,
            (row, 0, band),
            keep * load(output, (row, 0, band)) + real * source_real - imaginary * source_imaginary,
        )
        store(
            output,
            (row, 1, band),
            keep * load(output, (row, 1, band)) + real * source_imaginary + imaginary * source_real,
        )


@compile_kernel("void(c8[:, :, :], f4[:, :, :, ::1], f4[:, :, :, :, ::1], f4[:, :, :, ::1])", **IN_PLACE)
def _compute_patches(
    spectra: ComplexArray, whitening: FloatArray, scratch: FloatArray, patches: FloatArray
) -> None:
    """Find each dominant wave by two steps of power iteration from the band's strongest bin."""
    raw = scratch[0]
    white = scratch[1]
    estimates = scratch[2]
    zero = broadcast(0)
    for step in range(len(patches)):
        for microphone in range(len(spectra)):
            for band in range(BAND_COUNT):
                for offset in range(BAND_EDGES[band + 1] - BAND_EDGES[band]):
                    value = spectra[microphone, step, BAND_EDGES[band] + offset]
                    raw[offset, microphone, 0, band] = value.real
                    raw[offset, microphone, 1, band] = value.imag
        for band in range(0, BAND_COUNT, LANE_COUNT):
            width = int(_WIDTHS[band + LANE_COUNT - 1])
            total = norm_squared = zero
            for offset in range(width):
                whiten(whitening, raw[offset], white[offset], band)
                power = compute_inner_product(white[offset], white[offset], band)[0]
                is_best = is_greater(power, norm_squared)
                add_scaled(estimates[0], (1 - is_best) * (offset > 0), white[offset], is_best, zero, band)
                norm_squared = maximum(norm_squared, power)
                total = total + power
            for iteration in range(2):
                scale = 1 / sqrt(norm_squared + _EPSILON)
                for offset in range(width):
                    real, imaginary = compute_inner_product(white[offset], estimates[iteration], band)
                    real = real * scale / (total + _EPSILON)
                    imaginary = imaginary * scale / (total + _EPSILON)
                    add_scaled(
                        estimates[iteration + 1], zero + (offset > 0), white[offset], real, imaginary, band
                    )
                norm_squared = compute_inner_product(
                    estimates[iteration + 1], estimates[iteration + 1], band
                )[0]
            share = sqrt(norm_squared)
            mean_power = total / load(_WIDTHS, (band,))
            add_scaled(estimates[2], sqrt(mean_power) / sqrt(share + 1e-15), white[0], zero, zero, band)
            store(estimates, (3, 0, 0, band), sqrt(maximum(1 - share, 0) * mean_power))
        for band in range(BAND_COUNT):
            patches[step, band, 0, 0] = estimates[3, 0, 0, band]
            patches[step, band, 0, 1] = 0
            for microphone in range(len(spectra)):
                patches[step, band, 1 + microphone, 0] = estimates[2, microphone, 0, band]
                patches[step, band, 1 + microphone, 1] = estimates[2, microphone, 1, band]
