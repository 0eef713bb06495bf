"""Inter-channel statistics of a recording, independent of any assumed geometry."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import BoolArray, ComplexArray, FloatArray, IntArray
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import SAMPLE_RATE

SEGMENT_FRAMES = 4
_WINDOW_SIZE = 512
_HOP = 200
ALL_FREQUENCIES_HZ = np.fft.rfftfreq(_WINDOW_SIZE, 1 / SAMPLE_RATE)
FREQUENCIES_HZ = ALL_FREQUENCIES_HZ[:161]  # Up to 5 kHz.
_FIRST_BIN = 19  # Lowest bin for TDOA. Below it, reverberation is coherent across microphones.
_LOW_BINS = slice(4, 16)  # 125 to 470 Hz, where nearby microphones are nearly fully coherent.
_GAIN_BINS = slice(6, 65)  # 190 to 2000 Hz.
_NOISE_SEGMENTS = 8
_MIN_SNR = 2.0
_NOISE_WEIGHT = 0.003
_OVERSAMPLING = 4
_MIN_AGREEMENT = 0.25
_MIN_AGREEMENT_GAIN = 0.1
_PEAK_LAGS = 10
_MAX_SECOND_PEAK_RATIO = 0.75
_LEAKAGE_FLOOR = 1e-4  # Bins this far below the maximum may carry only the phase of spectral leakage.
_MAX_ESTIMATES = 24


class TdoaEstimate(NamedTuple):
    """The time differences of arrival of a segment's dominant wave.

    Attributes:
        delays_s: Zero-mean delays, shape (channels,).
        agreement: Mean pairwise correlation at those delays, in [0, 1].
        time_s: The segment's start.
    """

    delays_s: FloatArray
    agreement: float
    time_s: float = 0.0


@dataclass
class ChannelStatistics:
    """Statistics accumulated from segments of `SEGMENT_FRAMES` frames, in bounded memory.

    Attributes:
        channel_count: Number of channels.
        max_delay_s: TDOA search limit. 0 disables TDOA estimation.
        bin_count: The lowest bins that are used.
        favors_loud_cells: Whether `coherence` discounts the cells in which noise may dominate.
        segment_count: Number of non-silent segments so far.
        tdoa_estimates: The estimates with the highest agreement.
    """

    channel_count: int
    max_delay_s: float
    bin_count: int = len(FREQUENCIES_HZ)
    favors_loud_cells: bool = False
    segment_count: int = 0
    tdoa_estimates: list[TdoaEstimate] = field(default_factory=list)
    _cross_spectra: ComplexArray | float = 0.0
    _noise_floors: list[FloatArray] = field(default_factory=list)
    _power: FloatArray | float = 0.0  # Shape (bins, channels).

    def add(self, samples: FloatArray, time_s: float) -> TdoaEstimate | None:
        """Accumulate the segment at `time_s`, shape (channels, samples) at 16 kHz. Return any TDOAs in it."""
        spectra = Stft(_WINDOW_SIZE, _HOP, self.channel_count).push(samples)[:, 2:].T
        magnitudes = np.abs(spectra)
        used_bins = slice(self.bin_count)
        if not magnitudes.any():
            return None
        power = np.square(magnitudes / magnitudes.max()).mean(axis=2)
        phases = spectra[used_bins, 2:] / (magnitudes[used_bins, 2:] + 1e-30)
        floor = _LEAKAGE_FLOOR * power[:, 2:].max(axis=0)
        current = power[used_bins, 2:]
        previous = power[used_bins, :-2]
        median_power = np.median(power[used_bins], axis=1, keepdims=True)
        self.segment_count += 1
        self._power = self._power + np.square(magnitudes[_GAIN_BINS], dtype=float).sum(axis=1)
        decay_weights: FloatArray = ((floor < current) & (current < previous)).astype(np.float32)
        if self.favors_loud_cells:
            decay_weights *= self._weight_by_snr(np.square(magnitudes[used_bins], dtype=float).mean(axis=2))[
                :, 2:
            ]
        self._cross_spectra = self._cross_spectra + _compute_cross_spectra(phases, decay_weights)
        # Weight the onsets, which are dominated by the direct path.
        weights = np.log(np.clip(current / (np.maximum(previous, median_power) + 1e-20), 1, 55)) ** 2 * (
            floor < current
        )
        weights[:_FIRST_BIN] = 0
        if not (self.max_delay_s and weights.any()):
            return None
        cross = _compute_cross_spectra(phases, weights / weights.sum())
        if estimate := _estimate_tdoa(cross, self.max_delay_s):
            estimate = estimate._replace(time_s=time_s)
            ranked = sorted([*self.tdoa_estimates, estimate], key=lambda item: -item.agreement)
            self.tdoa_estimates = ranked[:_MAX_ESTIMATES]
        return estimate

    def _weight_by_snr(self, power: FloatArray) -> FloatArray:
        """Return weights near 1 where `power` (bins, steps) is well above the recent noise floor."""
        self._noise_floors = [*self._noise_floors[-_NOISE_SEGMENTS:], np.percentile(power, 30, axis=1)]
        noise = np.percentile(self._noise_floors, 20, axis=0)[:, None]
        return _NOISE_WEIGHT + np.square(np.square(power / (power + _MIN_SNR * noise + 1e-30)))

    @property
    def coherence(self) -> ComplexArray:
        """Coherence of decaying sound, mostly reverberation, shape (frequencies, channels, channels).

        It is shrunk towards zero at frequencies with few observations.
        """
        cross = np.broadcast_to(self._cross_spectra, (self.bin_count, self.channel_count, self.channel_count))
        return cross / (np.einsum("fii->fi", cross).real.max(axis=1)[:, None, None] + 3)

    @property
    def low_band_coherence(self) -> FloatArray:
        """Real coherence (channels, channels): near 1 for close microphones, near -1 if one is inverted."""
        return self.coherence[_LOW_BINS].real.mean(axis=0) * (1 - np.eye(self.channel_count))

    @property
    def chance_coherence(self) -> float:
        """An upper bound on `low_band_coherence` for uncorrelated channels."""
        return 0.04 + 0.2 / float(np.sqrt(max(self.segment_count, 1)))

    def compute_gains_db(self) -> FloatArray:
        """Return each channel's level above the median channel's, shape (channels,)."""
        levels_db = 10 * np.log10(np.atleast_2d(self._power + np.full(self.channel_count, 1e-30)))
        gains_db = np.median(levels_db - np.median(levels_db, axis=1, keepdims=True), axis=0)
        return gains_db - np.median(gains_db)

    def find_inverted(
        self, channel_indices: IntArray, neighbor_mask: BoolArray, known_signs: FloatArray
    ) -> BoolArray:
        """Find the channels whose polarity opposes the majority.

        Args:
            channel_indices: The channels to test, shape (n,).
            neighbor_mask: The pairs that are close enough to compare, shape (n, n).
            known_signs: Polarity corrections to apply first, shape (n,).

        Returns:
            A mask, shape (n,).
        """
        coherence = (
            self.low_band_coherence[np.ix_(channel_indices, channel_indices)]
            * neighbor_mask
            * np.outer(known_signs, known_signs)
        )
        coherence *= np.abs(coherence) > np.maximum(
            self.chance_coherence, 0.5 * np.abs(coherence).max(axis=1)
        )
        signs = np.zeros(len(channel_indices))
        while not signs.all():  # Propagate signs along the strongest links, within each connected group.
            correlations = (coherence + coherence.T) @ signs * (signs == 0)
            next_index = np.abs(correlations).argmax() if correlations.any() else (signs == 0).argmax()
            signs[next_index] = -1 if correlations[next_index] < 0 else 1
        return signs * np.sign(2 * signs.sum() + signs[0]) < 0


def _compute_cross_spectra(phases: ComplexArray, weights: FloatArray) -> ComplexArray:
    return (phases * weights[..., None].astype(np.float32)).transpose(0, 2, 1) @ phases.conj()


def _estimate_tdoa(cross: ComplexArray, max_delay_s: float) -> TdoaEstimate | None:
    """Return the delays that align the channels best, or None if they are weak or ambiguous."""
    channel_count = cross.shape[1]
    size = _OVERSAMPLING * _WINDOW_SIZE
    first, second = np.triu_indices(channel_count, 1)
    correlations = np.zeros((channel_count, channel_count, size), np.float32)
    correlations[first, second] = np.fft.irfft(cross[:, first, second].T, size) * (size / 2)
    correlations[second, first] = np.roll(correlations[first, second, ::-1], 1, axis=1)
    max_lag = min(int(max_delay_s * SAMPLE_RATE * _OVERSAMPLING), size // 4)
    lags = np.arange(-max_lag, max_lag + 1)
    channels = np.arange(channel_count)
    windowed = correlations[:, :, lags]
    if windowed.max(axis=2).sum() < _MIN_AGREEMENT * channel_count * (channel_count - 1):
        return None

    def compute_agreement(delays: IntArray) -> float:
        return float(correlations[first, second, (delays[first] - delays[second]) % size].mean())

    starts = lags[windowed.argmax(axis=2)] * (channels[:, None] != channels)
    delays = max(starts.T, key=compute_agreement).copy()
    is_ambiguous = np.zeros(channel_count, bool)  # A tone aligns equally well one period later.
    for channel in np.tile(channels, 2):  # Coordinate ascent on each channel's delay.
        scores = correlations[channel, channels[:, None], (lags - delays[:, None]) % size].sum(axis=0)
        delays[channel] = lags[scores.argmax()]
        is_ambiguous[channel] = (
            scores[np.abs(lags - delays[channel]) > _PEAK_LAGS].max() > _MAX_SECOND_PEAK_RATIO * scores.max()
        )
    if is_ambiguous.any() or compute_agreement(delays) < max(
        _MIN_AGREEMENT, compute_agreement(0 * delays) + _MIN_AGREEMENT_GAIN
    ):
        return None
    pair_lags = (delays[:, None] - delays)[..., None] + [-1, 0, 1]
    before, center, after = np.moveaxis(np.take_along_axis(correlations, pair_lags % size, axis=2), 2, 0)
    fractions = np.clip((after - before) / (2 * np.maximum(2 * center - before - after, 1e-9)), -1, 1).mean(
        axis=1
    )
    return TdoaEstimate(
        (delays - delays.mean() + fractions) / (SAMPLE_RATE * _OVERSAMPLING), compute_agreement(delays)
    )
