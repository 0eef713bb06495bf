"""The frequencies and directions that the classical estimators search, and their steering tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array
from auricle.geometry.encoding import compute_diffuse_covariance, compute_whitening_matrix
from auricle.geometry.grid import Grid
from auricle.geometry.steering import OpenSteering

_DEFAULT_BAND_HZ = (200.0, 7600.0)
_STEP_PER_BEAM_WIDTH = 0.6
_MAX_STEP = 0.15
_MAX_SHARPNESS = 9.0
_MAX_DIRECTIONS = 2000
_MAX_TABLE_ENTRIES = 5_000_000


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """The STFT bins and the direction grid for one array.

    Attributes:
        array: The microphones.
        window_size: STFT window length in samples.
        bins: The used STFT bins.
        grid: The searched directions.
        diffuse_covariance: Shape (bins, microphones, microphones).
        whitening: Approximately decorrelates a diffuse field, shape (bins, microphones, microphones).
        sharpness: Maximum roll-off of a pseudospectrum, shape (patches, 1, 1). With more, a source between
            grid points would lose to a side lobe on a grid point.
    """

    array: Array
    window_size: int
    bins: slice
    grid: Grid
    diffuse_covariance: ComplexArray
    whitening: ComplexArray
    sharpness: FloatArray

    @property
    def hop(self) -> int:
        """STFT hop in samples."""
        return self.window_size * 5 // 16

    @property
    def frequencies_hz(self) -> FloatArray:
        """The frequency of each used bin, shape (bins,)."""
        return np.arange(self.bins.start, self.bins.stop) * SAMPLE_RATE / self.window_size

    def build_table(self, compute_features: Callable[[slice, ComplexArray], FloatArray]) -> FloatArray:
        """Tabulate `compute_features(bin_slice, response)` in chunks, as (bins, features, directions)."""
        frequencies = self.frequencies_hz
        stride = max(400_000 // (self.array.microphone_count * len(self.grid.points)), 1)
        table = None
        for start in range(0, len(frequencies), stride):
            bin_slice = slice(start, start + stride)
            values = compute_features(
                bin_slice, self.array.response(frequencies[bin_slice], self.grid.directions)
            )
            if table is None:
                table = np.empty((len(frequencies), *values.shape[1:]), np.float32)
            table[bin_slice] = values
        assert table is not None
        return table


@lru_cache(maxsize=4)
def build_search_space(
    array: Array, band_hz: tuple[float, float] | None, max_frequency_hz: float, bins_per_patch: int
) -> SearchSpace:
    """Build the search space.

    For a wide array, the default band omits frequencies whose beams are too narrow.

    Args:
        array: The microphones.
        band_hz: The band to use, or None for the default.
        max_frequency_hz: Upper limit of the recording's content.
        bins_per_patch: The bin count is a multiple of this.

    Raises:
        InputError: The band contains less than one patch.
    """
    aperture_samples = array.aperture_m / array.speed_of_sound * SAMPLE_RATE
    # A short window separates onsets from their reflections.
    window_size = 256 if aperture_samples < 32 else 512 if aperture_samples < 64 else 1024
    bin_hz = SAMPLE_RATE / window_size
    low_hz, high_hz = band_hz or _DEFAULT_BAND_HZ
    first_bin = max(int(np.ceil(low_hz / bin_hz)), 2)
    bin_count = (
        (int(min(high_hz, max_frequency_hz) / bin_hz) + 1 - first_bin) // bins_per_patch * bins_per_patch
    )
    if bin_count < bins_per_patch:
        raise InputError(
            f"band must span at least {(bins_per_patch + 1) * bin_hz:.0f} Hz between "
            f"{2 * bin_hz:.0f} and {max_frequency_hz:.0f} Hz, got {band_hz}; widen it"
        )
    while True:
        beam_width = _estimate_beam_width(array, (first_bin + bin_count) * bin_hz)
        max_directions = min(_MAX_DIRECTIONS, _MAX_TABLE_ENTRIES / (bin_count * array.microphone_count))
        step = _choose_grid_step(array, beam_width, max_directions)
        if band_hz or step <= 1.2 * beam_width or bin_count <= 4 * bins_per_patch:
            break
        bin_count -= bins_per_patch
    covariance = compute_diffuse_covariance(array, np.arange(first_bin, first_bin + bin_count) * bin_hz)
    beam_widths = (
        beam_width
        * (first_bin + bin_count)
        / (first_bin + bins_per_patch * np.arange(1, bin_count // bins_per_patch + 1, dtype=np.float32))
    )
    sharpness = np.minimum(2 * (beam_widths / step) ** 2, _MAX_SHARPNESS)[:, None, None]
    bins = slice(first_bin, first_bin + bin_count)
    grid = Grid.for_array(array, step)
    return SearchSpace(
        array, window_size, bins, grid, covariance, compute_whitening_matrix(covariance), sharpness
    )


def _estimate_beam_width(array: Array, frequency_hz: float) -> float:
    """Return the angle in radians over which the narrowest beam falls to about 1/e."""
    positions = array.positions - array.positions.mean(axis=0)
    spread_m = np.sqrt(np.linalg.eigvalsh(positions.T @ positions / len(positions))[-1])
    # Diffraction around a baffle lengthens the paths.
    spread_m *= 1 if isinstance(array.steering, OpenSteering) else 1.2
    return float(array.speed_of_sound / (2 * np.pi * frequency_hz * max(spread_m, 1e-6)))


def _choose_grid_step(array: Array, beam_width: float, max_directions: float) -> float:
    """Return a grid step that resolves `beam_width`, limited to `max_directions` points."""
    target_step = min(_STEP_PER_BEAM_WIDTH * beam_width, _MAX_STEP)
    match array.coverage.kind:
        case "line":
            return max(target_step / 3, 2 / max_directions)
        case "horizon":
            return max(target_step / 3, 2 * np.pi / max_directions)
        case "flat":
            return max(target_step * 0.85, float(np.sqrt(np.pi / max_directions)))
        case "sphere":
            return max(target_step, float(np.sqrt(4 * np.pi / max_directions)))


@lru_cache(maxsize=1)
def build_beam_table(search_space: SearchSpace) -> FloatArray:
    """Return the whitened steering vectors in the layout that `compute_beam_power` takes."""
    return search_space.build_table(
        lambda bins, response: interleave_complex_rows(normalize(search_space.whitening[bins] @ response, 1))
    )


def interleave_complex_rows(vectors: ComplexArray) -> FloatArray:
    """Convert complex (bins, n, directions) to (bins, 2 n, directions), alternating real and imaginary."""
    return np.stack([vectors.real, vectors.imag], axis=2).reshape(len(vectors), -1, vectors.shape[2])


def compute_beam_power(vectors: ComplexArray, table: FloatArray, bins_per_patch: int) -> FloatArray:
    """Compute |a^H v|^2, summed over the snapshots and bins of each patch.

    Args:
        vectors: Shape (bins, snapshots, frames, n).
        table: Steering vectors a, shape (bins, 2 n, directions).
        bins_per_patch: Adjacent bins to sum.

    Returns:
        Shape (patches, frames, directions).
    """
    bin_count, _, frame_count, size = vectors.shape
    rows = np.concatenate([vectors, vectors * np.complex64(1j)], axis=1).reshape(bin_count, -1, size)
    rows = np.ascontiguousarray(rows).view(np.float32)
    power = np.empty((bin_count // bins_per_patch, frame_count, table.shape[2]), np.float32)
    # Keeps the beams in the CPU cache.
    stride = max(100_000 // (bins_per_patch * rows.shape[1] * table.shape[2]), 1)
    for start in range(0, len(power), stride):
        bin_slice = slice(start * bins_per_patch, (start + stride) * bins_per_patch)
        beams = (rows[bin_slice] @ table[bin_slice]).reshape(
            -1, bins_per_patch * rows.shape[1] // frame_count, power[0].size
        )
        np.einsum("ckx,ckx->cx", beams, beams, out=power[start : start + stride].reshape(len(beams), -1))
    return power
