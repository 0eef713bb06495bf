"""Online detection of inverted channels and of channels that hold only noise."""

import warnings

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.calibration.fit import compute_neighbor_mask
from auricle.diagnostics.findings import format_channel_subject
from auricle.dsp.timebase import FRAME_SAMPLES, FRAMES_PER_SECOND
from auricle.errors import AuricleWarning
from auricle.geometry.array import Array
from auricle.geometry.steering import OpenSteering, RigidSphereSteering, compute_phasors

_WINDOW_SIZE = 400
_BINS = np.arange(3, 9)  # 120 to 320 Hz.
_BASIS = (
    compute_phasors(2 * np.pi / _WINDOW_SIZE * np.outer(np.arange(_WINDOW_SIZE), _BINS))
    * np.hanning(_WINDOW_SIZE).astype(np.float32)[:, None]
).view(np.float32)
_LEAKAGE_FLOOR = 1e-6  # Weaker bins, relative to the frame's energy, may only hold leakage from higher ones.
_DECAY = 0.8  # Per frame.
_MIN_INVERTED_COHERENCE = 0.45
_INVERSION_DELAY_FRAMES = 3
# A channel is noise while its coherence is below the first limit and its neighbors' is typically high.
_MAX_NOISE_COHERENCE = 0.1
_MIN_RECOVERED_COHERENCE = 0.3
_MIN_TYPICAL_COHERENCE = 0.55
_MIN_NOISE_FRAMES = 5  # Longer than the coherence takes to pass zero after an inversion.
_MIN_MICROPHONES = 4  # For dropping one.


class CoherenceMonitor:
    """Tracks the coherence of neighboring microphones at low frequencies, where any sound makes it nearly 1.

    Attributes:
        noise_mask: The channels that hold only noise, shape (microphones,).
    """

    def __init__(self, array: Array) -> None:
        microphone_count = array.microphone_count
        self._channel_numbers = array.channel_indices + 1
        self._neighbor_mask = compute_neighbor_mask(array)
        self._is_active = (
            isinstance(array.steering, OpenSteering | RigidSphereSteering) and self._neighbor_mask.any()
        )
        self._coherence = np.zeros((microphone_count, microphone_count), np.float32)
        self._signs = np.ones(microphone_count, np.float32)
        self._noise_frame_counts = np.zeros(microphone_count, int)
        self._frame_count = 0
        self._reported: set[str] = set()
        self.noise_mask: BoolArray = np.zeros(microphone_count, bool)

    def apply(self, batch: FloatArray, live_mask: BoolArray) -> FloatArray:
        """Return `batch` (microphones, whole frames) with its polarity corrected, and update `noise_mask`."""
        if not self._is_active or not batch.size:
            return batch
        neighbor_mask = self._neighbor_mask & live_mask & live_mask[:, None]
        signs = np.empty((len(batch), batch.shape[1] // FRAME_SAMPLES, 1), np.float32)
        for index, frame_coherence in enumerate(_compute_frame_coherence(batch)):
            self._coherence = _DECAY * self._coherence + (1 - _DECAY) * frame_coherence * neighbor_mask
            corrected = self._coherence * self._signs * self._signs[:, None]
            start = index
            if corrected.min() < -_MIN_INVERTED_COHERENCE and self._update_signs():
                start = max(index - _INVERSION_DELAY_FRAMES, 0)
            signs[:, start : index + 1, 0] = self._signs[:, None]
            if self.noise_mask.any() or corrected.max() > _MIN_TYPICAL_COHERENCE:
                self._update_noise_mask(neighbor_mask, frame_coherence.diagonal() > 0)
            self._frame_count += 1
        if signs.min() > 0:
            return batch
        return (batch.reshape(len(batch), -1, FRAME_SAMPLES) * signs).reshape(batch.shape)

    def _update_signs(self) -> bool:
        """Adopt the signs that make the coherence positive, if there are any. Return whether they differ."""
        vector = np.linalg.eigh(self._coherence)[1][:, -1]
        is_known = np.abs(vector) > 0.1 * np.abs(vector).max()
        vector *= np.sign(2 * np.sign(vector[is_known]).sum() + np.sign(vector[is_known][0]))
        signs = np.where(is_known, np.sign(vector), self._signs)
        if (signs == self._signs).all() or (
            self._coherence * signs * signs[:, None]
        ).min() < -_MIN_RECOVERED_COHERENCE:
            return False
        self._signs = signs
        self._warn(signs < 0, "of inverted polarity, which is corrected")
        return True

    def _update_noise_mask(self, neighbor_mask: BoolArray, is_nonzero: BoolArray) -> None:
        neighbor_counts = neighbor_mask.sum(axis=1)
        magnitudes = np.abs(self._coherence)
        coherence = magnitudes.sum(axis=1) / np.maximum(neighbor_counts, 1)
        is_noise = (coherence < _MAX_NOISE_COHERENCE) & (neighbor_counts > 1) & is_nonzero
        self._noise_frame_counts = (self._noise_frame_counts + 1) * is_noise
        self.noise_mask &= coherence < _MIN_RECOVERED_COHERENCE
        if self._noise_frame_counts.max() < _MIN_NOISE_FRAMES:
            return
        is_signal = (neighbor_counts > 0) & ~is_noise
        if (
            is_signal.sum() >= _MIN_MICROPHONES - 1
            and np.median(magnitudes.max(axis=1)[is_signal]) > _MIN_TYPICAL_COHERENCE
        ):
            self.noise_mask |= self._noise_frame_counts >= _MIN_NOISE_FRAMES
            self._warn(self.noise_mask, "only noise, and left out")

    def _warn(self, mask: BoolArray, problem: str) -> None:
        """Warn about the channels in `mask`, once for each set of channels and `problem`."""
        if not mask.any():
            return
        message = f"{format_channel_subject(tuple(sorted(self._channel_numbers[mask].tolist())))} {problem}"
        if message not in self._reported:
            self._reported.add(message)
            time_s = self._frame_count / FRAMES_PER_SECOND
            warnings.warn(
                f"{message} (noticed at {time_s:.1f} s); run `auricle check`", AuricleWarning, stacklevel=2
            )


def _compute_frame_coherence(batch: FloatArray) -> FloatArray:
    """Return the mean cosine of the phase differences, shape (frames, microphones, microphones)."""
    frames = batch.reshape(len(batch), -1, FRAME_SAMPLES)
    spectra = (batch.reshape(-1, _WINDOW_SIZE) @ _BASIS).view(np.complex64).reshape(*frames.shape[:2], -1)
    floor = _LEAKAGE_FLOOR * _WINDOW_SIZE * np.vecdot(frames, frames)[..., None] / FRAME_SAMPLES
    phases = (spectra / np.sqrt(np.square(np.abs(spectra)) + floor + 1e-30)).view(np.float32).swapaxes(0, 1)
    return phases @ phases.mT / spectra.shape[2]
