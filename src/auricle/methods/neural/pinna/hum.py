"""Detection of mains hum, as distinct from a stationary source at broadside."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import FRAME_SAMPLES

# Minimum hum power, relative to the common-mode power and to the total power.
_MIN_COMMON_FRACTION = 0.7
_MIN_POWER_FRACTION = 0.1
# Allowed difference between channels, relative to the hum and to the residual.
_HUM_TOLERANCE = 0.03
_RESIDUAL_TOLERANCE = 0.1
# A frame's spectrum has bins of 10 Hz.
_HARMONIC_SPACINGS = 5, 6
_MIN_HARMONIC_FRACTION = 0.7
_NOISE_MARGIN = 2.5
_MAX_PHASE_ERROR = 0.01  # In radians, in addition to the noise.
_MAX_FUNDAMENTAL_BIN = (
    12  # Up to here, the channels' high-pass filters shift the phase more than a delay does.
)


class HumDetector:
    """Hum is identical on all channels, and at 50 or 60 Hz it repeats exactly in each 0.1 s frame."""

    def __init__(self, microphone_count: int) -> None:
        self._previous_frame: FloatArray = np.zeros((microphone_count, 1, FRAME_SAMPLES), np.float32)

    def find_frames(self, frames: FloatArray) -> list[int]:
        """Return the indices of `frames` (microphones, frames, samples) that repeat a dominant hum."""
        extended = np.concatenate([self._previous_frame, frames], axis=1)
        self._previous_frame = extended[:, -1:]
        sums = extended.sum(axis=0)
        if not (
            np.vecdot(sums[1:], sums[:-1]) > 0.8 * _MIN_POWER_FRACTION * np.vecdot(sums[1:], sums[1:])
        ).any():
            return []  # The usual case, which the sum over the channels shows cheaply.
        repeated, hum = _compute_mean_products(extended[:, 1:], extended[:, :-1])
        power, common = (
            np.maximum(products[1:], products[:-1]) for products in _compute_mean_products(extended, extended)
        )
        is_uniform = np.abs(hum - repeated) < _HUM_TOLERANCE * hum + _RESIDUAL_TOLERANCE * (power - hum)
        is_dominant = (hum > _MIN_COMMON_FRACTION * common) & (hum > _MIN_POWER_FRACTION * power)
        return [
            index
            for index in np.flatnonzero(is_uniform & is_dominant).tolist()
            if _is_mains(extended[:, index : index + 2])
        ]


def _is_mains(frames: FloatArray) -> bool:
    """Return whether the part that repeats in `frames` (microphones, 2, samples) is of 50 or 60 Hz.

    If its phase differs between the channels, it is a tone near broadside.
    """
    spectra = np.fft.rfft(frames.astype(float))
    common = spectra.mean(axis=0)
    power = (common[0] * common[1].conj()).real
    strongest = int(power.argmax())
    total = power.sum()
    if max(power[spacing::spacing].sum() for spacing in _HARMONIC_SPACINGS) < _MIN_HARMONIC_FRACTION * total:
        return False
    if strongest <= _MAX_FUNDAMENTAL_BIN:
        return True
    noise_power = (
        np.square(np.abs(spectra[:, 1] - spectra[:, 0]))[:, strongest - 10 : strongest + 10].mean() / 2
    )
    phases = np.angle(spectra[..., strongest] * common[:, strongest].conj())
    return bool(
        np.abs(phases.mean(axis=1)).max()
        < _MAX_PHASE_ERROR + _NOISE_MARGIN * np.sqrt(noise_power / power[strongest])
    )


def _compute_mean_products(first: FloatArray, second: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean auto-channel and cross-channel products of each frame."""
    channel_count = len(first)
    auto_products = np.vecdot(first, second).sum(axis=0)
    return auto_products / channel_count, (
        np.vecdot(first.sum(axis=0), second.sum(axis=0)) - auto_products
    ) / (channel_count * (channel_count - 1))
