"""The values that `TrackBuilder` receives."""

from collections.abc import Sequence
from dataclasses import dataclass

from auricle.geometry.coverage import Coverage
from auricle.methods.protocol import Candidates


@dataclass(frozen=True, kw_only=True)
class CandidateBatch:
    """The candidates of consecutive frames.

    Attributes:
        first_frame: Index of the first frame in the stream.
        candidates: The estimator's output.
        coverage: Of the microphones that produced it.
        epoch: Increments whenever the set of live microphones, or their fit to the geometry, changes.
    """

    first_frame: int
    candidates: Candidates
    coverage: Coverage
    epoch: int


@dataclass(frozen=True, kw_only=True)
class StreamStatus:
    """The state of a stream.

    Attributes:
        frame_count: Number of frames that the estimator has output.
        duration_s: Duration of the input so far.
        channel_fault: Why the channels are unusable at present, if they have never been usable.
        fatal_error: Why the whole stream would be unusable if it ended now.
        mismatched_epochs: The epochs whose signal contradicts the array's geometry.
        has_directional_sound: Whether clear waves are frequent in the stream.
        outer_band_hz: The top of a source outside the speech band, or 0.
    """

    frame_count: int
    duration_s: float
    channel_fault: str | None
    fatal_error: str | None
    mismatched_epochs: frozenset[int]
    has_directional_sound: bool = False
    outer_band_hz: float = 0


@dataclass(frozen=True, kw_only=True)
class TrackingConfig:
    """The options that turn candidates into rows.

    Attributes:
        max_sources: Per frame, or per recording if `static` is set.
        candidate_count: Candidates to consider per frame.
        min_confidence: Threshold for reporting a row.
        static: Whether to report one row per source instead of tracks.
        ignored_sectors: Azimuth ranges in degrees, each anticlockwise from its first angle.
        speech_only: Whether to report only the tracks that are speech.
        follow: Whether to report one row per frame, for the current talker.
        is_stateful: Whether the estimator's confidence already includes a prior from earlier frames.
    """

    max_sources: int
    candidate_count: int
    min_confidence: float
    static: bool
    ignored_sectors: Sequence[tuple[float, float]]
    speech_only: bool
    follow: bool
    is_stateful: bool
