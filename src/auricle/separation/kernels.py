"""Compiled operations on batches of small Hermitian matrices, in the layout of `tiles`.

A Hermitian matrix is packed as the sum of its real and imaginary parts, so that trace(A B) is a dot product.
Spectra have the shape (tiles, steps, channels, 2, lanes). Their steps fill whole blocks.
"""

from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT, allocate, broadcast, load, load_scalar, maximum, store
from auricle.jit import IN_PLACE, compile_kernel

_LOADING = 1e-4  # Relative to the mean of the diagonal. It bounds the condition number for single precision.
TINY = 1e-30


def sum_outer_products(spectra: FloatArray, weights: FloatArray, block_count: int) -> FloatArray:
    """Return each block's sum of w x x^H, packed, shape (tiles, blocks, classes, channels, channels, lanes).

    Args:
        spectra: The vectors x.
        weights: Shape (tiles, steps, classes, lanes).
        block_count: Number of blocks.
    """
    size = spectra.shape[2]
    sums = allocate(len(spectra), block_count, weights.shape[2], size, size, LANE_COUNT)
    _sum_outer_products(np.ascontiguousarray(spectra), np.ascontiguousarray(weights), sums)
    return sums


def solve(matrices: FloatArray, right: FloatArray, first_row: int = 0) -> FloatArray:
    """Solve A X = B with diagonal loading, for the rows and columns of A from `first_row` on.

    Args:
        matrices: Packed A, shape (..., n, n, lanes).
        right: Packed B, with the same shape. With a `first_row`, only the columns before it are used.
        first_row: Earlier rows of both are ignored.

    Returns:
        X, shape (..., n - first_row, first_row or n, 2, lanes).
    """
    size = matrices.shape[-2]
    shape = size - first_row, first_row or size, 2, LANE_COUNT
    flat, flat_right = (
        np.ascontiguousarray(each).reshape(-1, size, size, LANE_COUNT) for each in (matrices, right)
    )
    solutions = allocate(len(flat), *shape)
    _solve(flat, flat_right, first_row, allocate(shape[0], shape[0] + shape[1], 2, LANE_COUNT), solutions)
    return solutions.reshape(*matrices.shape[:-3], *shape)


def apply_filters(spectra: FloatArray, filters: FloatArray) -> FloatArray:
    """Return the spectra W^H x, for `filters` W of shape (tiles, blocks, channels, outputs, 2, lanes)."""
    outputs = allocate(*spectra.shape[:2], *filters.shape[3:])
    _apply_filters(np.ascontiguousarray(spectra), np.ascontiguousarray(filters), outputs)
    return outputs


def compute_posteriors(
    spectra: FloatArray, covariances: FloatArray, priors: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Perform the E-step of a complex angular central Gaussian mixture.

    Args:
        spectra: The observations x.
        covariances: Packed, at any scale, shape (tiles, blocks, classes, channels, channels, lanes).
        priors: Mixture weights, shape (tiles, steps, classes).

    Returns:
        The posteriors, and the weights of x x^H in the M-step, both of shape (tiles, steps, classes, lanes).
    """
    class_count, size = covariances.shape[2:4]
    posteriors = allocate(*priors.shape, LANE_COUNT)
    weights = allocate(*priors.shape, LANE_COUNT)
    _compute_posteriors(
        np.ascontiguousarray(spectra),
        np.ascontiguousarray(covariances),
        np.ascontiguousarray(priors, np.float32),
        allocate(size, 2 * size, 2, LANE_COUNT),
        allocate(class_count, size, size, LANE_COUNT),
        allocate(class_count, LANE_COUNT),
        posteriors,
        weights,
    )
    return posteriors, weights


@compile_kernel(**IN_PLACE)
def _unpack(packed: Any, first_row: Any, first_column: Any, scale: Any, system: Any, columns: Any) -> None:
    """Write `scale` times a block of the matrix `packed` to the range `columns` of `system`."""
    for row in range(len(system)):
        for offset in range(columns[1] - columns[0]):
            entry = load(packed, (first_row + row, first_column + offset, 0))
            mirrored = load(packed, (first_column + offset, first_row + row, 0))
            store(system, (row, columns[0] + offset, 0, 0), (entry + mirrored) * scale * 0.5)
            store(system, (row, columns[0] + offset, 1, 0), (entry - mirrored) * scale * 0.5)


@compile_kernel(**IN_PLACE)
def _compute_scale(packed: Any, first_row: Any) -> Any:
    """Return the reciprocal of the mean of the diagonal from `first_row` on."""
    trace = broadcast(TINY)
    for row in range(first_row, len(packed)):
        trace = trace + load(packed, (row, row, 0))
    return (len(packed) - first_row) / trace


@compile_kernel(**IN_PLACE)
def _eliminate(system: Any) -> Any:
    """Replace B by A^-1 B in `system` = [A B] by Gauss-Jordan elimination, and return the determinant."""
    size, column_count = system.shape[:2]
    determinant = broadcast(1.0)
    for index in range(size):
        pivot = maximum(load(system, (index, index, 0, 0)), 0.0) + _LOADING
        determinant = determinant * pivot
        reciprocal = 1.0 / pivot
        for column in range(index + 1, column_count):
            for part in range(2):
                store(system, (index, column, part, 0), load(system, (index, column, part, 0)) * reciprocal)
        for row in range(size):
            if row == index:
                continue
            factor_real = load(system, (row, index, 0, 0))
            factor_imaginary = load(system, (row, index, 1, 0))
            for column in range(index + 1, column_count):
                real = load(system, (index, column, 0, 0))
                imaginary = load(system, (index, column, 1, 0))
                new_real = load(system, (row, column, 0, 0)) - factor_real * real
                new_imaginary = load(system, (row, column, 1, 0)) - factor_real * imaginary
                store(system, (row, column, 0, 0), new_real + factor_imaginary * imaginary)
                store(system, (row, column, 1, 0), new_imaginary - factor_imaginary * real)
    return determinant


@compile_kernel(**IN_PLACE)
def _solve(matrices: Any, right: Any, first_row: int, system: Any, solutions: Any) -> None:
    size, column_count = system.shape[:2]
    for index in range(len(matrices)):
        scale = _compute_scale(matrices[index], first_row)
        _unpack(matrices[index], first_row, first_row, scale, system, (np.intp(0), size))
        _unpack(right[index], first_row, np.intp(0), scale, system, (size, column_count))
        _eliminate(system)
        for row in range(size):
            for column in range(column_count - size):
                for part in range(2):
                    entry = load(system, (row, size + column, part, 0))
                    store(solutions, (index, row, column, part, 0), entry)


@compile_kernel(**IN_PLACE)
def _sum_outer_products(spectra: Any, weights: Any, sums: Any) -> None:
    tile_count, step_count, size = spectra.shape[:3]
    block_steps = step_count // sums.shape[1]
    for tile in range(tile_count):
        for step in range(step_count):
            vector = spectra[tile, step]
            for index in range(weights.shape[2]):
                total = sums[tile, step // block_steps, index]
                weight = load(weights, (tile, step, index, 0))
                for row in range(size):
                    plus = (load(vector, (row, 1, 0)) + load(vector, (row, 0, 0))) * weight
                    minus = (load(vector, (row, 1, 0)) - load(vector, (row, 0, 0))) * weight
                    for column in range(size):
                        entry = load(total, (row, column, 0)) + load(vector, (column, 0, 0)) * plus
                        store(total, (row, column, 0), entry + load(vector, (column, 1, 0)) * minus)


@compile_kernel(**IN_PLACE)
def _apply_filters(spectra: Any, filters: Any, outputs: Any) -> None:
    tile_count, step_count, size = spectra.shape[:3]
    block_steps = step_count // filters.shape[1]
    for tile in range(tile_count):
        for step in range(step_count):
            vector = spectra[tile, step]
            matrix = filters[tile, step // block_steps]
            for output in range(filters.shape[3]):
                real = broadcast(0.0)
                imaginary = broadcast(0.0)
                for row in range(size):
                    gain_real = load(matrix, (row, output, 0, 0))
                    gain_imaginary = load(matrix, (row, output, 1, 0))
                    input_real = load(vector, (row, 0, 0))
                    input_imaginary = load(vector, (row, 1, 0))
                    real = real + (gain_real * input_real + gain_imaginary * input_imaginary)
                    imaginary = imaginary + (gain_real * input_imaginary - gain_imaginary * input_real)
                store(outputs, (tile, step, output, 0, 0), real)
                store(outputs, (tile, step, output, 1, 0), imaginary)


@compile_kernel(**IN_PLACE)
def _invert(packed: Any, system: Any, inverse: Any) -> Any:
    """Write the packed inverse of `packed`, scaled to a mean diagonal of 1, and return that determinant."""
    size = len(packed)
    zero = np.intp(0)
    _unpack(packed, zero, zero, _compute_scale(packed, zero), system, (zero, size))
    for row in range(size):
        for column in range(size):
            store(system, (row, size + column, 0, 0), broadcast(row == column))
            store(system, (row, size + column, 1, 0), broadcast(0.0))
    determinant = _eliminate(system)
    for row in range(size):
        for column in range(size):
            entry = load(system, (row, size + column, 0, 0)) + load(system, (row, size + column, 1, 0))
            store(inverse, (row, column, 0), entry)
    return determinant


@compile_kernel(**IN_PLACE)
def _compute_quadratic_form(packed: Any, vector: Any) -> Any:
    total = broadcast(0.0)
    for row in range(len(vector)):
        real_sum = broadcast(0.0)
        imaginary_sum = broadcast(0.0)
        for column in range(len(vector)):
            entry = load(packed, (row, column, 0))
            real_sum = real_sum + entry * load(vector, (column, 0, 0))
            imaginary_sum = imaginary_sum + entry * load(vector, (column, 1, 0))
        real = load(vector, (row, 0, 0))
        imaginary = load(vector, (row, 1, 0))
        total = total + (real_sum * (imaginary + real) + imaginary_sum * (imaginary - real))
    return total


@compile_kernel(**IN_PLACE)
def _compute_posteriors(
    spectra: Any,
    covariances: Any,
    priors: Any,
    system: Any,
    inverses: Any,
    determinants: Any,
    posteriors: Any,
    weights: Any,
) -> None:
    tile_count, step_count, size = spectra.shape[:3]
    block_steps = step_count // covariances.shape[1]
    for tile in range(tile_count):
        for step in range(step_count):
            for index in range(0 if step % block_steps else len(inverses)):
                covariance = covariances[tile, step // block_steps, index]
                store(determinants, (index, 0), _invert(covariance, system, inverses[index]))
            vector = spectra[tile, step]
            power = broadcast(TINY)
            for row in range(size):
                for part in range(2):
                    power = power + load(vector, (row, part, 0)) * load(vector, (row, part, 0))
            total = broadcast(0.0)
            for index in range(len(inverses)):
                reciprocal = 1.0 / maximum(
                    _compute_quadratic_form(inverses[index], vector), power * (0.5 / size)
                )
                ratio = power * reciprocal
                likelihood = load_scalar(priors, (tile, step, index)) / load(determinants, (index, 0))
                for _ in range(size):
                    likelihood = likelihood * ratio
                likelihood = likelihood + TINY
                total = total + likelihood
                store(posteriors, (tile, step, index, 0), likelihood)
                store(weights, (tile, step, index, 0), reciprocal * size)
            for index in range(len(inverses)):
                posterior = maximum(load(posteriors, (tile, step, index, 0)) / total, 1e-8)
                store(posteriors, (tile, step, index, 0), posterior)
                store(weights, (tile, step, index, 0), posterior * load(weights, (tile, step, index, 0)))
