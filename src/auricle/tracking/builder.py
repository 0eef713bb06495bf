"""Conversion of candidates to rows: sector filtering, tracking or aggregation, and rounding."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.dsp.timebase import frame_to_time
from auricle.geometry.coverage import Coverage
from auricle.methods.protocol import Candidates
from auricle.results.columns import TrackColumns, iterate_frames
from auricle.tracking.follower import Follower
from auricle.tracking.inputs import CandidateBatch, StreamStatus, TrackingConfig
from auricle.tracking.static import StaticAggregator
from auricle.tracking.tracker import SPEECH_THRESHOLD, Tracker

_GEOMETRY_MISMATCH_FACTOR = 0.25  # Applied to the confidence while the signal contradicts the geometry.


class TrackBuilder:
    """Accumulates candidates and produces rows.

    Args:
        coverage: Of the complete array. Tracks live in its observable axes.
        config: The options.
    """

    def __init__(self, coverage: Coverage, config: TrackingConfig) -> None:
        self._config = config
        self._observable_axes = coverage.observable_axes
        self._latest_coverage = coverage
        self._tracker = Tracker(
            config.max_sources, config.min_confidence, config.is_stateful, config.speech_only
        )
        self._follower = Follower()
        self._followed_count = 0
        self._aggregators: defaultdict[int, StaticAggregator] = defaultdict(StaticAggregator)
        self._pending: defaultdict[int, list[TrackColumns]] = defaultdict(list)  # Both are keyed by epoch.

    def add_candidates(self, batch: CandidateBatch) -> None:
        """Consume the next `batch`."""
        config = self._config
        self._latest_coverage = batch.coverage
        candidates = batch.candidates
        if candidates.confidence.shape[1] > config.candidate_count:
            candidates = Candidates._make(
                [
                    *(field[:, : config.candidate_count] for field in candidates.get_candidate_fields()),
                    candidates.maps,
                ]
            )
        if config.ignored_sectors:
            azimuth_deg, _ = batch.coverage.compute_angles(candidates.directions)
            is_ignored = _is_in_sectors(azimuth_deg, config.ignored_sectors)
            candidates = candidates._replace(confidence=np.where(is_ignored, -1, candidates.confidence))
        if config.static:
            is_valid = candidates.confidence >= 0
            if config.is_stateful:  # Its confidence persists over frames, which is not further evidence.
                candidates = candidates._replace(confidence=np.square(candidates.confidence))
            self._aggregators[batch.epoch].add(
                *(field[is_valid] for field in candidates.get_candidate_fields())
            )
        else:
            self._track(batch, candidates)

    def pop_rows(self, status: StreamStatus) -> TrackColumns:
        """Return the rows since the last call, discounting those of the mismatched epochs in `status`."""
        if self._config.static:
            valid_epochs = self._aggregators.keys() - status.mismatched_epochs
            columns = self._build_static_rows(valid_epochs or self._aggregators.keys())
            return columns if valid_epochs else self._discount(columns)
        parts = [
            self._discount(columns) if epoch in status.mismatched_epochs else columns
            for epoch, epoch_parts in self._pending.items()
            for columns in epoch_parts
        ]
        self._pending.clear()
        columns = TrackColumns.concatenate(parts)
        if not self._config.follow:
            return columns
        frames = iterate_frames(columns, range(self._followed_count, status.frame_count))
        self._followed_count = status.frame_count
        return TrackColumns.from_rows(self._follower.follow_frames(frames))

    def _discount(self, columns: TrackColumns) -> TrackColumns:
        confidence = (_GEOMETRY_MISMATCH_FACTOR * columns.confidence).round(3)
        return replace(columns, confidence=confidence).select(confidence >= self._config.min_confidence)

    def _track(self, batch: CandidateBatch, candidates: Candidates) -> None:
        points = (candidates.directions @ self._observable_axes.T).tolist()
        frames = zip(points, candidates.confidence.tolist(), candidates.speech_probability.tolist())
        rows = [
            (offset, *row)
            for offset, frame in enumerate(frames)
            for row in self._tracker.step(batch.first_frame + offset, *frame)
        ]
        if rows:
            offsets, track_ids, indices, confidence, speech_probability = map(np.array, zip(*rows))
            angles_deg = batch.coverage.compute_angles(candidates.directions[offsets, indices])
            time_s = frame_to_time(batch.first_frame + offsets)
            values = (
                confidence,
                speech_probability,
                candidates.level_db[offsets, indices],
                candidates.distance_m[offsets, indices],
            )
            self._pending[batch.epoch].append(
                TrackColumns.from_unrounded(time_s, track_ids, *angles_deg, *values)
            )

    def _build_static_rows(self, epochs: Iterable[int]) -> TrackColumns:
        config = self._config
        aggregator = StaticAggregator()
        for epoch in sorted(epochs):
            aggregator.merge(self._aggregators[epoch])
        spare_count = config.candidate_count if config.speech_only else 0
        sources = aggregator.find_strongest(config.max_sources + spare_count, self._latest_coverage)
        is_reported = sources.confidence >= config.min_confidence
        if config.speech_only:
            is_reported &= sources.speech_probability >= SPEECH_THRESHOLD
        directions, *values = (field[is_reported][: config.max_sources] for field in sources)
        track_ids = np.arange(len(directions)) + 1
        angles_deg = self._latest_coverage.compute_angles(directions)
        return TrackColumns.from_unrounded(np.full(len(track_ids), np.nan), track_ids, *angles_deg, *values)


def _is_in_sectors(azimuth_deg: FloatArray, sectors: Sequence[tuple[float, float]]) -> BoolArray:
    is_inside = np.zeros(azimuth_deg.shape, bool)
    for start, end in sectors:
        is_inside |= (azimuth_deg - start) % 360 <= (360 if end - start >= 360 else (end - start) % 360)
    return is_inside
