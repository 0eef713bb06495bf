"""The microphones that separation uses: their spectra, their gains and their responses."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray, SampleArray
from auricle.calibration.fit import compute_neighbor_mask
from auricle.diagnostics.channel_monitor import DEAD_POWER_RATIO
from auricle.dsp.linalg import normalize
from auricle.dsp.stft import Stft
from auricle.geometry.array import Array
from auricle.geometry.encoding import compute_diffuse_covariance
from auricle.geometry.steering import compute_phasors, compute_spherical_paths_m
from auricle.separation.pooling import Pooling
from auricle.separation.tiles import to_real_tiles, to_tiles

STEP_S = 0.032
OVERLAP = 4  # Steps per window.
_MAX_MICROPHONES = 8
_LEVEL_BINS = slice(25, 256)  # 200 to 2000 Hz.
_POLARITY_BINS = slice(15, 41)
_INVERTED_CORRELATION = -0.5


class ChannelGains(NamedTuple):
    """The live microphones' indices, and the signed gains that match them to the first."""

    live: IntArray
    gains: FloatArray


class MicrophoneSet:
    """Up to eight microphones of an array, and the STFT of one stream.

    Args:
        array: The microphones, configured for the stream's channels.
        sample_rate: In Hz.

    Attributes:
        hop: Samples per step.
        step_s: Duration of a step.
        frequencies_hz: Of the bins.
    """

    def __init__(self, array: Array, sample_rate: float) -> None:
        self._array = array
        self.hop = 2 * round(STEP_S * sample_rate / 2)
        self.step_s = self.hop / sample_rate
        self.frequencies_hz = np.fft.rfftfreq(OVERLAP * self.hop, 1 / sample_rate)
        used_count = min(array.microphone_count, _MAX_MICROPHONES)
        spread = np.linspace(0, array.microphone_count - 1, used_count).round().astype(int)
        self._used = np.arange(used_count) if array.is_ambisonic else spread
        self._stft = Stft(OVERLAP * self.hop, self.hop, used_count)
        self._channels = array.channel_indices[self._used]
        self._signs = array.signs[self._used, None]
        self._is_neighbor = compute_neighbor_mask(array)[np.ix_(self._used, self._used)]
        parts = np.array_split(self.frequencies_hz, len(self.frequencies_hz) // 128)
        diffuse = np.concatenate(
            [compute_diffuse_covariance(array, part)[:, self._used[:, None], self._used] for part in parts]
        )
        diffuse /= np.einsum("fmm->f", diffuse).real[:, None, None] / used_count + 1e-20
        self._diffuse = np.moveaxis(diffuse.real + diffuse.imag, 0, -1)

    def push(self, block: SampleArray) -> ComplexArray:
        """Return the spectra (steps, microphones, bins) that `block` (samples, channels) completes."""
        return self._stft.push(block[:, self._channels].T.astype(np.float32) * self._signs).swapaxes(0, 1)

    def flush(self) -> ComplexArray:
        """Return the spectra of the windows that extend past the end of the stream."""
        return self.push(np.zeros((OVERLAP * self.hop, self._channels.max() + 1), np.float32))

    def compute_times_s(self, first_step: int, step_count: int) -> FloatArray:
        """Return the centers of the windows of `step_count` steps from `first_step` on."""
        return (first_step + 1 - OVERLAP / 2 + np.arange(step_count)) * self.step_s

    def compute_gains(self, spectra: ComplexArray, pooling: Pooling) -> ChannelGains:
        """Estimate the gains from `spectra` (steps, microphones, bins) and the history in `pooling`."""
        current_power = np.square(np.abs(spectra), dtype=float).sum(axis=0)
        power = pooling.pool_room("channel power", current_power)
        totals = (current_power if current_power.any() else power).sum(axis=1)
        live = np.flatnonzero((totals >= DEAD_POWER_RATIO * np.median(totals)) | self._array.is_ambisonic)
        if not self._array.is_open:
            return ChannelGains(live, np.ones(len(live), np.float32))
        low_band = spectra[..., _POLARITY_BINS].astype(complex)
        products = pooling.pool_room("low band", np.einsum("tmf,tnf->mn", low_band, low_band.conj()).real)
        limits = _INVERTED_CORRELATION * np.sqrt(products[live[0], live[0]] * products.diagonal()[live])
        is_inverted = self._is_neighbor[live[0], live] & (products[live[0], live] < limits)
        levels = np.log(power[live, _LEVEL_BINS] + 1e-40)
        gains = np.exp(-np.median(levels - levels[0], axis=1).clip(-20, 20) / 2) * np.where(
            is_inverted, -1, 1
        )
        return ChannelGains(live, gains.astype(np.float32))

    def compute_responses(
        self, bearings: FloatArray, live: IntArray, bins: slice = slice(None)
    ) -> tuple[FloatArray, FloatArray]:
        """Return the arguments `steering` and `diffuse` of `build_priors`.

        Args:
            bearings: See `to_bearings`, shape (blocks, sources, 4).
            live: From `compute_gains`.
            bins: The part of the spectrum.
        """
        directions = normalize(bearings.reshape(-1, 4)[:, :3])
        response = self._array.response(self.frequencies_hz[bins], directions)
        if (curvatures := bearings[..., 3].ravel()).any():
            positions = self._array.positions - self._array.positions.mean(axis=0)
            detours_m = (
                compute_spherical_paths_m(positions, directions, curvatures) + directions @ positions.T
            )
            wavenumbers = 2 * np.pi * self.frequencies_hz[bins] / self._array.speed_of_sound
            response = response * compute_phasors(-wavenumbers[:, None, None] * detours_m.T)
        steering = response[:, self._used[live]].T.reshape(*bearings.shape[:2], len(live), -1)
        return to_tiles(steering), to_real_tiles(self._diffuse[live[:, None], live, bins])
