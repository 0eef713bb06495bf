"""The coherence of reverberation as a constraint on positions.

The field is any smooth distribution over direction, so a room's anisotropy does not bias the distances.
"""

import itertools

import numpy as np
from scipy import special

from auricle.arraytypes import ComplexArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.harmonics import compute_sn3d
from auricle.geometry.steering import compute_phasors

_ORDER = 4
_DEGREES = np.repeat(np.arange(_ORDER + 1), 2 * np.arange(_ORDER + 1) + 1)
_BAND_EDGES_HZ = (
    250,
    500,
    750,
    1100,
    1600,
    2400,
    3400,
    4600,
    6000,
    7600,
)  # Each band has its own distribution.
_ANISOTROPY_RIDGE = 0.4  # Relative to the number of bins in a band.
_SECTOR_COUNT = 4  # Groups of direct waves, each with its own weight.
_RAMP_SCALE = 10.0
_STEP_M = 1e-4
_SCAN_DISTANCES_M = np.geomspace(0.005, 1.2, 500)
_BESSEL_STEP = 0.02
_BESSEL_TABLE = special.spherical_jn(np.arange(_ORDER + 1), _BESSEL_STEP * np.arange(25_000)[:, None])


class ReverberationModel:
    """Compares measured coherence with that of a geometry.

    Args:
        phase_coherence: The mean phase factors, shape (bins, microphones, microphones).
        frequencies_hz: Of the bins.
        speed_of_sound: In m/s.
        paths_m: Of the direct waves, shape (waves, microphones). Their remains are fitted too.
    """

    def __init__(
        self,
        phase_coherence: ComplexArray,
        frequencies_hz: FloatArray,
        speed_of_sound: float,
        paths_m: FloatArray,
    ) -> None:
        self.microphone_count = phase_coherence.shape[1]
        self._pairs = np.triu_indices(self.microphone_count, 1)
        # For Gaussian signals, the mean phase factor is this function of the coherence.
        magnitudes = np.linspace(0, 1, 101)
        expected = np.pi / 4 * magnitudes * special.hyp2f1(0.5, 0.5, 2, magnitudes**2)
        measured = phase_coherence[:, *self._pairs].T
        coherence = np.interp(np.abs(measured), expected, magnitudes) * np.exp(1j * np.angle(measured))
        edges = np.searchsorted(frequencies_hz, _BAND_EDGES_HZ)
        # Adjacent bins are not independent, so every other one is enough.
        bands = [np.arange(start, stop, 2) for start, stop in itertools.pairwise(edges)]
        self._bands = [
            (frequencies_hz[bins], coherence[:, bins]) for bins in bands if np.abs(coherence[:, bins]).sum()
        ]
        self._wavenumber_per_hz = 2 * np.pi / speed_of_sound
        centered = paths_m - paths_m.mean(axis=0)
        first, second = np.linalg.svd(centered, False)[0][:, :2].T
        sectors = np.array_split(np.argsort(np.arctan2(second, first)), min(_SECTOR_COUNT, len(paths_m)))
        differences_m = paths_m[:, self._pairs[0], None] - paths_m[:, self._pairs[1], None]
        self._direct_terms = [
            np.stack(
                [
                    compute_phasors(-self._wavenumber_per_hz * band_hz * differences_m[sector]).mean(axis=0)
                    for sector in sectors
                ],
                axis=-1,
            )
            for band_hz, _ in self._bands
        ]

    def compute_residuals(
        self, positions: FloatArray, max_frequency_hz: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the misfit at `positions` (microphones, 3) up to `max_frequency_hz`, and its Jacobian."""
        first, second = self._pairs
        vectors = positions[first] - positions[second] + _STEP_M * np.eye(4, 3, -1)[:, None]
        harmonics = compute_sn3d(_ORDER, normalize(vectors.reshape(-1, 3))).T.reshape(4, len(first), 1, -1)
        incidence = np.eye(len(positions))[first] - np.eye(len(positions))[second]
        residuals = []
        jacobians = []
        for (frequencies_hz, coherence), direct in zip(self._bands, self._direct_terms):
            if frequencies_hz[0] >= max_frequency_hz:
                break
            phases = np.linalg.norm(vectors, axis=2)[..., None] * self._wavenumber_per_hz * frequencies_hz
            basis = _interpolate_bessel(phases)[..., _DEGREES] * harmonics
            # The signal's share, and so the coherence, also varies within a band.
            ramp = basis[..., :1] * np.linspace(-_RAMP_SCALE, _RAMP_SCALE, len(frequencies_hz))[:, None]
            for parity, part in enumerate((np.real, np.imag)):
                measured = part(coherence)
                terms = np.concatenate(
                    [basis[..., parity == _DEGREES % 2], np.tile(part(direct), (4, 1, 1, 1)), ramp], axis=3
                )
                design = terms[0].reshape(measured.size, -1)
                ridge = _ANISOTROPY_RIDGE * len(frequencies_hz) * (np.arange(terms.shape[3]) + parity > 0)
                solver = np.linalg.solve(design.T @ design + np.diag(ridge + 1e-9), design.T)
                weights = solver @ measured.ravel()
                model = terms @ weights
                slopes = np.einsum("apf,pm->pfma", (model[1:] - model[0]) / _STEP_M, incidence).reshape(
                    measured.size, -1
                )
                changes = solver @ slopes
                residuals += [(model[0] - measured).ravel(), np.sqrt(ridge) * weights]
                jacobians += [slopes - design @ changes, -np.sqrt(ridge)[:, None] * changes]
        return np.concatenate(residuals), np.concatenate(jacobians)

    def estimate_distances_m(self) -> FloatArray:
        """Return each pair's own best distance, shape (microphones, microphones)."""
        errors = np.zeros((len(self._pairs[0]), len(_SCAN_DISTANCES_M)))
        for frequencies_hz, coherence in self._bands:
            bessel = _interpolate_bessel(
                np.outer(_SCAN_DISTANCES_M, self._wavenumber_per_hz * frequencies_hz)
            )
            for degree, measured, limits in (
                (0, coherence.real, (0.3, 1.1)),
                (1, coherence.imag, (-0.7, 0.7)),
            ):
                energy = np.vecdot(bessel[..., degree], bessel[..., degree])
                projection = measured @ bessel[..., degree].T
                gains = np.clip(projection / energy, *limits)
                errors += gains * (gains * energy - 2 * projection)
        distances_m = np.zeros((self.microphone_count, self.microphone_count))
        distances_m[self._pairs] = _SCAN_DISTANCES_M[errors.argmin(axis=1)]
        return distances_m + distances_m.T


def _interpolate_bessel(phases: FloatArray) -> FloatArray:
    """Return the spherical Bessel functions of all degrees at `phases`, shape (..., degrees)."""
    indices, fractions = np.divmod(np.minimum(phases / _BESSEL_STEP, len(_BESSEL_TABLE) - 2), 1)
    lower = _BESSEL_TABLE[indices.astype(int)]
    return lower + fractions[..., None] * (_BESSEL_TABLE[indices.astype(int) + 1] - lower)
