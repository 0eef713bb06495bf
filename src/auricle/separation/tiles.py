"""The memory layout of separation: tiles of LANE_COUNT adjacent bins, which the kernels process at once.

Real values have the shape (tiles, ..., LANE_COUNT), and complex ones (tiles, ..., 2, LANE_COUNT).
"""

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.simd import LANE_COUNT


def to_real_tiles(values: FloatArray) -> FloatArray:
    """Convert real `values` (..., bins) to tiles. The last bin is repeated to fill its tile."""
    bin_count = values.shape[-1]
    bins = np.arange(bin_count + -bin_count % LANE_COUNT).reshape(-1, LANE_COUNT)
    return np.ascontiguousarray(np.moveaxis(values.take(bins, axis=-1, mode="clip"), -2, 0), np.float32)


def to_tiles(values: ComplexArray) -> FloatArray:
    """Convert complex `values` (..., bins) to tiles."""
    return to_real_tiles(np.stack([values.real, values.imag], axis=-2))


def from_real_tiles(tiles: FloatArray) -> FloatArray:
    """Convert real `tiles` to shape (..., bins), including the bins that fill the last tile."""
    return np.moveaxis(tiles, 0, -2).reshape(*tiles.shape[1:-1], len(tiles) * LANE_COUNT)


def from_tiles(tiles: FloatArray) -> ComplexArray:
    """Convert complex `tiles` to shape (..., bins), including the bins that fill the last tile."""
    parts = from_real_tiles(tiles)
    return parts[..., 0, :] + 1j * parts[..., 1, :]


def compute_power(spectra: FloatArray) -> FloatArray:
    """Sum the power of `spectra` (tiles, steps, channels, 2, lanes) to shape (tiles, steps, 1, lanes)."""
    return np.einsum("ftmcl,ftmcl->ftl", spectra, spectra)[:, :, None]
