"""The interface between audio and a network, shared by training and inference."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self, override

import numpy as np

from auricle.arraytypes import ComplexArray, FloatArray, IntArray
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import SAMPLE_RATE
from auricle.features.mesh import Mesh
from auricle.geometry.array import Array

HOP = 256
Band = tuple[float, float]


@dataclass(frozen=True)
class FeatureExtractor(ABC):
    """Computes features of shape (steps, bins, channels, 2), where the last axis is real and imaginary.

    `str()` describes the supported arrays. Except in `adapt_to` and `select_microphones`, an `array` argument
    contains only the selected microphones.

    Attributes:
        kind: The extractor's name in model.json.
        hop: Samples per step.
        runner: Selects the `DoaEstimator` that runs a network with this input.
        detects_speech: Whether a network with this input has a speech output.
    """

    kind: Any
    hop: ClassVar[int] = HOP
    runner: ClassVar[str] = "sliding-window"
    detects_speech: ClassVar[bool] = False

    @property
    @abstractmethod
    def frequencies_hz(self) -> FloatArray:
        """The center frequency of each bin, shape (bins,)."""

    def adapt_to(self, array: Array) -> Self:
        """Return the extractor for a network that is to be trained on `array`."""
        return self

    @abstractmethod
    def select_microphones(self, array: Array) -> IntArray | None:
        """Return the indices of the microphones to use, or None if `array` is unsupported."""

    @abstractmethod
    def compute_features(self, array: Array, samples: FloatArray, band_hz: Band = (0, np.inf)) -> FloatArray:
        """Compute the features of a clip.

        Args:
            array: The selected microphones.
            samples: Shape (microphones, samples), at 16 kHz.
            band_hz: Features outside this band are zero.

        Returns:
            Shape (steps, bins, channels, 2).
        """

    def select_mesh(self, array: Array) -> Mesh | None:
        """Return the mesh of the output for `array`, or None if the output is not a map."""
        return None

    def compute_constants(self, array: Array) -> dict[str, FloatArray]:
        """Return the array-dependent inputs of the network, keyed by argument name."""
        return {}

    def encode_targets(self, array: Array, directions: FloatArray) -> FloatArray:
        """Convert world `directions` (..., 3) to the network's target vectors (..., 3). Zero stays zero."""
        return directions

    def augment_rotation(
        self, features: FloatArray, targets: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Apply one random symmetry of the array to both `features` and `targets` (..., 3)."""
        return features, targets

    def compute_band_mask(self, band_hz: Band) -> FloatArray:
        """Return 1 for each bin inside `band_hz` and 0 otherwise, shape (bins,)."""
        return ((band_hz[0] <= self.frequencies_hz) & (band_hz[1] >= self.frequencies_hz)).astype(np.float32)


@dataclass(frozen=True)
class SpectralExtractor(FeatureExtractor):
    """STFT features, for a network that supports one kind of array and outputs a vector per track.

    Attributes:
        bins: The used bins of an FFT of 2 * HOP samples.
        heat_map_directions: Unit vectors that cover the valid outputs uniformly, shape (directions, 3).
        heat_map_width_deg: Standard deviation of a source in the auxiliary heat-map target.
    """

    bins: ClassVar[range]
    heat_map_directions: ClassVar[FloatArray]
    heat_map_width_deg: ClassVar[float]

    @property
    @override
    def frequencies_hz(self) -> FloatArray:
        return np.array(self.bins) * SAMPLE_RATE / (2 * HOP)

    @override
    def compute_features(self, array: Array, samples: FloatArray, band_hz: Band = (0, np.inf)) -> FloatArray:
        """Step n is centered on hop n."""
        padded = np.pad(samples, ((0, 0), (HOP // 2, -samples.shape[1] % HOP + HOP // 2)))
        spectra = Stft(2 * HOP, HOP, len(samples)).push(padded)[:, 1:, self.bins.start : self.bins.stop]
        spectra *= self.compute_band_mask(band_hz)
        channels = self.transform_channels(array, spectra.transpose(2, 0, 1))
        return np.ascontiguousarray(channels.transpose(2, 0, 1))[..., None].view(np.float32)

    def transform_channels(self, array: Array, spectra: ComplexArray) -> ComplexArray:
        """Map `spectra` (bins, microphones, steps) to (bins, channels, steps)."""
        return spectra

    @property
    def rotate_to_source(self) -> Callable[[FloatArray, FloatArray], FloatArray] | None:
        """For a network that is trained to face a source: maps axes (3, 3) and features to that frame."""
        return None

    @abstractmethod
    def decode_directions(self, array: Array, vectors: FloatArray) -> FloatArray:
        """Convert the network's `vectors` (..., 3) to unit vectors in the world frame."""

    @abstractmethod
    def compute_gate(self, features: FloatArray, directions: FloatArray) -> FloatArray:
        """Return a confidence factor in [0, 1] for each of `directions` (..., 3), given the `features`."""


def count_steps(sample_count: int, hop: int = HOP) -> int:
    """Return the number of hops that cover `sample_count` samples."""
    return -(-sample_count // hop)
