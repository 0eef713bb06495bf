"""The explanation of a result that is empty although the recording holds a loud sound."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auricle.dsp.spectrogram import Spectrogram
from auricle.dsp.timebase import SAMPLE_RATE

_NEIGHBORHOOD_BINS = 15
_MIN_PROMINENCE = 10  # Of a tone's power over the lower quartile of its neighborhood.
_MIN_COLUMNS = 20
_MAX_HUM_HZ = 100
_CAUSES = "Its direction is ambiguous on this array, or it is too steady to tell from noise or hum"
_REMEDY = "try --sources N --min-confidence 0"


def explain_empty_result(
    spectrogram: Spectrogram, has_directional_sound: bool, outer_band_hz: float
) -> str | None:
    """Return a message about a tone in `spectrogram`, a sound up to `outer_band_hz` or another, or None."""
    if outer_band_hz:
        return f"no source was found, but there is a sound up to {outer_band_hz:.0f} Hz. {_CAUSES}; {_REMEDY}"
    if len(spectrogram.power) < _MIN_COLUMNS:
        return None
    power = np.percentile(spectrogram.power, 80, axis=0)
    windows = sliding_window_view(np.pad(power, _NEIGHBORHOOD_BINS // 2, "reflect"), _NEIGHBORHOOD_BINS)
    frequencies_hz = np.linspace(0, SAMPLE_RATE / 2, len(power))
    is_tone = (power > _MIN_PROMINENCE * np.percentile(windows, 25, axis=1)) & (frequencies_hz > _MAX_HUM_HZ)
    if not is_tone.any():
        message = (
            f"no source was found, but there is directional sound. It may be a steady mixture; {_REMEDY}"
        )
        return message if has_directional_sound else None
    return (
        "no source was found, but there is a tonal sound near "
        f"{frequencies_hz[np.argmax(power * is_tone)]:.0f} Hz. {_CAUSES}; {_REMEDY}"
    )
