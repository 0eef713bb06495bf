"""The input of the separator's mask network: one source's beams and spatial masks."""

from dataclasses import dataclass
from typing import ClassVar, Literal, override

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.features.base import Band, FeatureExtractor
from auricle.geometry.array import Array

BIN_COUNT = 512
_BIN_HZ = 1 / 0.128


@dataclass(frozen=True)
class BeamExtractor(FeatureExtractor):
    """Describes the result of `assemble_features`, which needs tracks and so cannot serve locating."""

    hop: ClassVar = 512
    kind: Literal["beams"] = "beams"

    def __str__(self) -> str:
        return "the beams of `auricle separate`"

    @property
    @override
    def frequencies_hz(self) -> FloatArray:
        return np.arange(BIN_COUNT) * _BIN_HZ

    @override
    def select_microphones(self, array: Array) -> IntArray | None:
        return None

    @override
    def compute_features(self, array: Array, samples: FloatArray, band_hz: Band = (0, np.inf)) -> FloatArray:
        raise TypeError("beam features need the sources' directions; see auricle.separation.estimation")


def assemble_features(
    spectra: FloatArray,
    mvdr: FloatArray,
    wiener: FloatArray,
    initial_masks: FloatArray,
    masks: FloatArray,
    level: float,
) -> FloatArray:
    """Return each source's features, shape (tiles, steps, sources, 6, 2, lanes).

    The first four channels are complex, and divided by `level`: the source's MVDR and Wiener outputs, the
    Wiener output for noise, and the first microphone. The others hold the masks of the source and of noise,
    before and after fitting.

    Args:
        spectra: Of the microphones, shape (tiles, steps, microphones, 2, lanes).
        mvdr: Shape (tiles, steps, sources, 2, lanes).
        wiener: Likewise, with noise as a further source.
        initial_masks: Shape (tiles, steps, sources + 1, lanes), as for `masks`.
        masks: After fitting.
        level: The typical amplitude of a bin.
    """
    features = np.empty((*mvdr.shape[:3], 6, *mvdr.shape[3:]), np.float32)
    for channel, signal in enumerate((mvdr, wiener[:, :, :-1], wiener[:, :, -1:], spectra[:, :, :1])):
        np.multiply(signal, 1 / level, out=features[:, :, :, channel])
    for channel, posteriors in enumerate((initial_masks, masks), 4):
        features[:, :, :, channel, 0] = posteriors[:, :, :-1]
        features[:, :, :, channel, 1] = posteriors[:, :, -1:]
    return features
