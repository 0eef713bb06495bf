"""Removal of the false source that appears when a signal is the same on all channels."""

import warnings

import numpy as np

from auricle.errors import AuricleWarning
from auricle.geometry.coverage import Coverage
from auricle.methods.protocol import Candidates

_MAX_OFFSET = 0.06  # From zero delay, in direction cosines: 3.4 degrees.
_MIN_CONFIDENCE = 0.5
_MIN_FRAMES = 4  # In which the false source appears beside another.


class ZeroDelayFilter:
    """Discards candidates at zero delay once they have accompanied another source, in two cases.

    On a flat array, a sound other than speech from exactly overhead is common-mode noise. On a pair, a lossy
    codec's joint stereo copies part of each source to broadside.

    Args:
        coverage: Of the microphones.
        lossy_codec: The name of the stream's codec, or None if it is lossless.
    """

    def __init__(self, coverage: Coverage, lossy_codec: str | None) -> None:
        self._axes = coverage.observable_axes.T
        self._is_codec = coverage.kind == "line"
        self._frame_count = 0
        self._message = None
        if coverage.kind == "flat":
            self._message = (
                "a sound that is the same on all channels is left out as electrical, common-mode noise"
            )
        elif self._is_codec and lossy_codec:
            self._message = (
                f"the {lossy_codec} codec's joint stereo adds a false source at broadside, so that direction "
                "is left out while another is active; record WAV or FLAC"
            )

    def apply(self, candidates: Candidates) -> Candidates:
        """Return `candidates` with zero confidence for the false ones."""
        if not self._message:
            return candidates
        components = candidates.directions @ self._axes
        is_false = np.vecdot(components, components) < _MAX_OFFSET**2
        if not is_false.any():
            return candidates
        is_confident = candidates.confidence >= _MIN_CONFIDENCE
        is_accompanied = (is_confident & ~is_false).any(axis=1, keepdims=True)
        is_false &= is_accompanied if self._is_codec else ~(candidates.speech_probability >= 0.5)
        was_detected = self._frame_count >= _MIN_FRAMES
        self._frame_count += int((is_false & is_confident & is_accompanied).sum())
        if self._frame_count < _MIN_FRAMES:
            return candidates
        if not was_detected:
            warnings.warn(self._message, AuricleWarning, stacklevel=2)
        return candidates._replace(
            confidence=np.where(is_false, np.minimum(candidates.confidence, 0), candidates.confidence),
            support=candidates.support * ~is_false,
        )
