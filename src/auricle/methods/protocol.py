"""The interface between the pipeline and an estimator."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE
from auricle.errors import InputError
from auricle.geometry.array import Array

MAX_PLANE_WAVE_APERTURE_M = 3.0


def check_plane_waves(array: Array) -> None:
    """Raise InputError if `array`, as scaled for the band, is too wide for a method with plane waves."""
    if array.aperture_m > MAX_PLANE_WAVE_APERTURE_M:
        raise InputError(
            f"this method assumes plane waves on at most {MAX_PLANE_WAVE_APERTURE_M:g} m, but {array.name} "
            f"acts as {array.aperture_m:.3g} m in this band; use the method near-field"
        )


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig:
    """The options that an estimator receives.

    Attributes:
        candidate_count: Candidates to return per frame.
        band_hz: The frequency band to use, or None for the estimator's default.
        max_frequency_hz: The recording has no content above this frequency.
        causal: Whether to limit the lookahead to one frame.
        thread_count: Maximum number of threads.
        input_rate_hz: The rate at which the samples were differenced.
        map_directions: Unit vectors at which to return maps, shape (directions, 3), or None.
        is_map_only: Whether the candidates may be left empty.
    """

    candidate_count: int
    band_hz: tuple[float, float] | None
    max_frequency_hz: float
    causal: bool
    thread_count: int = 1
    input_rate_hz: float = SAMPLE_RATE
    map_directions: FloatArray | None = None
    is_map_only: bool = False


class Candidates(NamedTuple):
    """Source hypotheses for consecutive frames.

    Attributes:
        directions: Unit vectors, shape (frames, candidates, 3).
        confidence: Probability of an active source, or -1 for an unused slot, shape (frames, candidates).
        support: Evidence from that frame alone, additive over time, shape (frames, candidates).
        speech_probability: NaN if the method cannot tell, shape (frames, candidates).
        level_db: The source's level relative to full scale, or NaN, shape (frames, candidates).
        distance_m: From the array's center, or NaN, shape (frames, candidates).
        maps: At `EstimatorConfig.map_directions`, shape (frames, directions), with no directions by default.
    """

    directions: FloatArray
    confidence: FloatArray
    support: FloatArray
    speech_probability: FloatArray
    level_db: FloatArray
    distance_m: FloatArray
    maps: FloatArray

    @classmethod
    def from_directions(
        cls, directions: FloatArray, confidence: FloatArray, support: FloatArray
    ) -> Candidates:
        """Return candidates whose other values are unknown."""
        unknown = np.full(confidence.shape, np.nan)
        return cls(
            directions,
            confidence,
            support,
            unknown,
            unknown,
            unknown,
            np.zeros((len(confidence), 0), np.float32),
        )

    @classmethod
    def concatenate(cls, parts: list[Candidates], candidate_count: int) -> Candidates:
        """Join the frames of `parts`, which may be empty and have `candidate_count` candidates."""
        if not (parts := [part for part in parts if len(part.directions)]):
            return cls.from_directions(np.zeros((0, candidate_count, 3)), *np.zeros((2, 0, candidate_count)))
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts)))

    def get_candidate_fields(self) -> tuple[FloatArray, ...]:
        """Return all fields but `maps`."""
        return self[:-1]

    def select_frames(self, frames: slice) -> Candidates:
        """Return the part `frames`."""
        return Candidates(*(field[frames] for field in self))

    def split_frames(self) -> list[Candidates]:
        """Return each frame on its own."""
        return [self.select_frames(slice(index, index + 1)) for index in range(len(self.directions))]


class DoaEstimator(Protocol):
    """A streaming direction-of-arrival estimator."""

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """Consume whole frames and return the candidates of the frames that are now complete.

        Args:
            samples: Shape (microphones, samples), at 16 kHz. May be empty if `final` is set.
            final: Ends the stream. Afterwards every frame has been returned exactly once.
        """


class NullEstimator:
    """A `DoaEstimator` that finds nothing, for a band that is outside the methods' own."""

    def __init__(self, config: EstimatorConfig) -> None:
        self._candidate_count = config.candidate_count
        self._direction_count = 0 if config.map_directions is None else len(config.map_directions)

    def push(self, samples: FloatArray, *, final: bool) -> Candidates:
        """See `DoaEstimator.push`."""
        shape = samples.shape[1] // FRAME_SAMPLES, self._candidate_count
        candidates = Candidates.from_directions(
            np.tile([1.0, 0, 0], (*shape, 1)), np.full(shape, -1.0), np.zeros(shape)
        )
        return candidates._replace(maps=np.zeros((shape[0], self._direction_count), np.float32))
