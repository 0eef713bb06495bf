"""Validated options of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from auricle.errors import InputError
from auricle.geometry.directions import wrap_deg
from auricle.methods.registry import MethodSpec, find_method
from auricle.results.rows import Row
from auricle.tracking.inputs import TrackingConfig

DEFAULT_MIN_CONFIDENCE = 0.5
MAX_SOURCES = 16
# Limits that apply when `sources` is None.
_DEFAULT_MAX_SOURCES = 4
_DEFAULT_MAX_STATIC_SOURCES = 8


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of `auricle.locate`, which documents them."""

    method: MethodSpec | None = None
    sources: int | None = None
    min_confidence: float = DEFAULT_MIN_CONFIDENCE
    static: bool = False
    band: tuple[float, float] | None = None
    ignore: Sequence[tuple[float, float]] = ()
    causal: bool = False
    threads: int | None = None
    speech_only: bool = False
    follow: bool = False

    def __post_init__(self) -> None:
        if self.method is not None:
            find_method(self.method)
        if self.threads is not None and not (isinstance(self.threads, Integral) and self.threads >= 1):
            raise InputError(f"threads must be an integer of at least 1, got {self.threads!r}")
        if self.sources is not None and not (
            isinstance(self.sources, Integral) and 1 <= self.sources <= MAX_SOURCES
        ):
            raise InputError(f"sources must be an integer from 1 to {MAX_SOURCES}, got {self.sources!r}")
        if self.follow and self.static:
            raise InputError("follow needs a row in every frame; omit static")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, got {self.min_confidence}")
        if self.band is not None and not (len(self.band) == 2 and 0 <= self.band[0] < self.band[1] < np.inf):
            raise InputError(f"band must be (low_hz, high_hz) with 0 <= low_hz < high_hz, got {self.band}")
        if len(self.ignore) > MAX_SOURCES or any(
            np.shape(sector) != (2,) or not np.isfinite(sector).all() for sector in self.ignore
        ):
            raise InputError(
                f"ignore must have at most {MAX_SOURCES} sectors, each a pair of finite azimuths in "
                f"degrees, got {self.ignore!r:.60}"
            )

    @property
    def max_sources(self) -> int:
        """Maximum sources per frame, or per recording if `static` is set."""
        return self.sources or (_DEFAULT_MAX_STATIC_SOURCES if self.static else _DEFAULT_MAX_SOURCES)

    @property
    def candidate_count(self) -> int:
        """Candidates that the estimator must return per frame, including those that are filtered out."""
        target_count = self.sources + self.static if self.sources else _DEFAULT_MAX_SOURCES
        return target_count + 2 * (len(self.ignore) + self.speech_only)

    def build_tracking_config(self, is_stateful: bool) -> TrackingConfig:
        """Return the options for a `TrackBuilder`. `is_stateful` is that of the method."""
        return TrackingConfig(
            max_sources=self.max_sources,
            candidate_count=self.candidate_count,
            min_confidence=self.min_confidence,
            static=self.static,
            ignored_sectors=self.ignore,
            speech_only=self.speech_only,
            follow=self.follow,
            is_stateful=is_stateful,
        )


def build_fixed_rows(directions: Sequence[tuple[float, float]]) -> list[Row]:
    """Return a static row for each azimuth and elevation in `directions`. Raise InputError if invalid."""
    if len(directions) > MAX_SOURCES or not all(
        np.shape(direction) == (2,) and abs(direction[0]) <= 360 and abs(direction[1]) <= 90
        for direction in directions
    ):
        raise InputError(
            f"directions must be at most {MAX_SOURCES} pairs of an azimuth from -360 to 360 and an elevation "
            f"from -90 to 90 degrees, got {directions!r:.60}"
        )
    return [
        Row(
            None,
            track,
            round(float(wrap_deg(np.array(azimuth_deg, float))), 2),
            round(float(elevation_deg), 2),
            1.0,
        )
        for track, (azimuth_deg, elevation_deg) in enumerate(directions, 1)
    ]
