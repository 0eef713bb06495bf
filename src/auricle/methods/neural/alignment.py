"""Rotation of a sound field towards a source, for a network that is most accurate at +x."""

from collections.abc import Callable

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.directions import compute_tangents

_MIN_VECTOR_LENGTH = 0.5


class SourceAligner:
    """Aligns each window with a source of the previous one, so only a sound's first window needs two runs.

    Args:
        infer: Maps features to vectors, shape (1, tracks, 3).
        rotate_features: Maps axes (3, 3) and features to the features in that frame.
    """

    def __init__(
        self,
        infer: Callable[[FloatArray], FloatArray],
        rotate_features: Callable[[FloatArray, FloatArray], FloatArray],
    ) -> None:
        self._infer = infer
        self._rotate_features = rotate_features
        self._front: FloatArray | None = None

    def infer(self, features: FloatArray) -> FloatArray:
        """Return the vectors for `features` in the world frame, shape (1, tracks, 3)."""
        if self._front is None:
            vectors = self._infer(features)
            self._select_front(vectors[0])
            if self._front is None:
                return vectors
        axes = np.vstack([self._front, compute_tangents(self._front)])
        vectors = self._infer(self._rotate_features(axes, features)) @ axes
        self._select_front(vectors[0])
        return vectors

    def _select_front(self, vectors: FloatArray) -> None:
        """Select the source farthest from the current front, so that two sources alternate."""
        sources = normalize(vectors[np.linalg.norm(vectors, axis=1) > _MIN_VECTOR_LENGTH])
        order = np.argsort(sources @ (np.zeros(3) if self._front is None else self._front))
        self._front = sources[order[0]] if len(sources) else None
