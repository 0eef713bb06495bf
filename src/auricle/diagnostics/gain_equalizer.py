"""Online equalization of the channels' gains."""

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.steering import OpenSteering, RigidSphereSteering

_TIME_CONSTANT_S = 2.0
# Level differences up to these limits are left alone. A sphere's shadow is a cue to the direction.
_TOLERANCES_DB = {OpenSteering: 2.0, RigidSphereSteering: 12.0}
_RAMP_DB = 1.0  # Above the tolerance, the correction fades in over this range.


class GainEqualizer:
    """Scales each channel of `array` to the median level, if its steering implies nearly equal levels."""

    def __init__(self, array: Array) -> None:
        self._tolerance_db = _TOLERANCES_DB.get(type(array.steering))
        self._energy = np.zeros(array.microphone_count)

    def apply(self, batch: FloatArray, live_mask: BoolArray) -> FloatArray:
        """Return `batch` (microphones, samples) with the gains of the channels in `live_mask` corrected."""
        if self._tolerance_db is None:
            return batch
        decay = np.exp(-batch.shape[1] / SAMPLE_RATE / _TIME_CONSTANT_S)
        self._energy = decay * self._energy + np.vecdot(batch, batch)
        energy = self._energy[live_mask]
        if not energy.all() or energy.max(initial=0) <= 10 ** (self._tolerance_db / 10) * energy.min(
            initial=np.inf
        ):
            return batch
        excess_db = compute_relative_levels_db(energy)
        gains = np.ones(len(batch), np.float32)
        share = np.clip((np.abs(excess_db) - self._tolerance_db) / _RAMP_DB, 0, 1)
        gains[live_mask] = 10 ** (-share * excess_db / 20)
        return batch * gains[:, None]


def compute_relative_levels_db(energy: FloatArray) -> FloatArray:
    """Return each channel's positive `energy`, shape (channels,), in dB above the median."""
    levels_db = 10 * np.log10(energy)
    ordered = np.sort(levels_db)
    return levels_db - (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
