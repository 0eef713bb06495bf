"""Multi-target tracking that keeps ids through pauses and crossings."""

import math
from dataclasses import dataclass

# A direction's components along the observable axes. Distances are approximately radians.
Point = list[float]

_GATE = 0.3  # Gate radius of a new or noisy track.
_MIN_GATE = 0.2  # Of a precise one.
_GATE_PER_SCATTER = 5.0
_SCATTER_GAIN = 0.2
_GATE_GROWTH = 0.1  # Added to the radius after a long pause, unless the track is precise and stationary.
_STATIONARY_SPEED = 0.01
_GATE_PER_SPEED = 8.0  # The distance traveled in this many frames is added to the radius.
_COAST_FRAMES = 40.0  # Time constant of the velocity decay during a pause.
_ANCHOR_GAIN = 0.03
_ANCHOR_PAUSE_FRAMES = 10
_MAX_ANCHOR_SCATTER = 0.07
_POSITION_GAIN = 0.4
_VELOCITY_GAIN = 0.09
# Sources within this distance may produce a single peak.
_MERGE_DISTANCE = 0.35
_MERGED_GAIN = 0.05
_MERGE_FRAMES = 15  # A track that has paused for longer takes no part in a merged peak.
_MIN_CROSSING_SPEED = 0.015  # Minimum relative speed of a crossing, per frame.
# Minimum confidence to be associated, and to update a confirmed track.
_MIN_MATCH_CONFIDENCE = 0.15
_MIN_UPDATE_CONFIDENCE = 0.5
_PRIOR_ODDS = 2.0
_PRIOR_DECAY_FRAMES = 20.0
_ECHO_ODDS = 0.5
_CONFIDENCE_WEIGHT = 3.0  # Relative to distance in gate radii. Prevents a weak duplicate from taking a track.
_TENTATIVE_TIMEOUT_FRAMES = 5
_MAX_TIMEOUT_FRAMES = 6000
_MAX_TRACKS = 24
SPEECH_THRESHOLD = 0.5
_SPEECH_DECAY = 0.99  # Per associated candidate.
_SPEECH_EXPONENT = 1.5  # On validation scenes, a talker's mean is above 0.8 and that of music up to 0.4.


@dataclass(slots=True)
class _Track:
    position: Point
    velocity: Point  # Per frame.
    last_update_frame: int
    last_measurement: Point
    anchor: Point  # A slow mean of the measurements. A seated talker resumes there.
    last_confident_frame: int | None = None  # None while the track is tentative.
    was_dominant: bool = False  # Whether it has ever had the highest confidence of a frame.
    update_count: int = 1
    is_merged: bool = False  # Whether the last update was a peak that it may share with another track.
    scatter: float = 0.1  # Running mean of the distance from prediction to measurement.
    anchor_scatter: float = 0.1  # Likewise, from the anchor.
    id: int = 0  # Assigned when the track is first reported.
    speech_sum: float = 0.0
    speech_weight: float = 1e-9

    def predict_position(self, frame: int) -> Point:
        travel = -_COAST_FRAMES * math.expm1((self.last_update_frame - frame) / _COAST_FRAMES)
        return [x + v * travel for x, v in zip(self.position, self.velocity)]

    def compute_pause_factor(self, frame: int) -> float:
        """Return a ramp from 0, for an update in the previous frame, to 1 after one second without one."""
        return min((frame - self.last_update_frame - 1) / 10, 1)

    def compute_gate_radius(self, frame: int) -> float:
        speed = math.hypot(*self.velocity)
        uncertainty = _GATE_PER_SCATTER * self.scatter / _GATE
        if (looseness := max(uncertainty, speed / _STATIONARY_SPEED)) < 1:
            return _MIN_GATE + (_GATE - _MIN_GATE) * looseness**2
        return _GATE + _GATE_GROWTH * self.compute_pause_factor(frame) + min(_GATE_PER_SPEED * speed, 0.4)

    def compute_distance(self, frame: int, predicted: Point, point: Point) -> float:
        """Return the distance from the prediction or, with a penalty, from a stop or turn hypothesis."""
        if self.is_merged:
            return math.dist(point, predicted)
        continuation = (
            math.dist(point, self.last_measurement) + 0.1 if frame == self.last_update_frame + 1 else math.inf
        )
        return min(math.dist(point, predicted), math.dist(point, self.position) + 0.25, continuation)

    def return_to_anchor(self, frame: int) -> None:
        """Stop coasting at a pause, if the measurements have stayed near the anchor."""
        if (
            frame - self.last_update_frame > _ANCHOR_PAUSE_FRAMES
            and self.anchor_scatter < _MAX_ANCHOR_SCATTER
        ):
            self.position = self.anchor
            self.velocity = [0.0] * len(self.anchor)
            self.is_merged = False

    def is_alive(self, frame: int) -> bool:
        """Return whether the track has not timed out. The timeout grows with the number of updates."""
        timeout_frames = (
            _TENTATIVE_TIMEOUT_FRAMES
            if self.last_confident_frame is None
            else min(30 * self.update_count**2, _MAX_TIMEOUT_FRAMES)
        )
        return frame - self.last_update_frame <= timeout_frames

    def adjust_confidence(self, frame: int, confidence: float, prior_odds: float) -> float:
        """Apply this track's prior odds to a candidate's `confidence`.

        A known source needs less evidence than a new one. A track that was never dominant needs more, because
        it may be a reflection.
        """
        odds = 1.0 if self.was_dominant else _ECHO_ODDS
        if self.was_dominant and self.last_confident_frame is not None:
            odds += prior_odds * math.exp((self.last_confident_frame - frame) / _PRIOR_DECAY_FRAMES)
        return confidence * odds / (1 + confidence * (odds - 1))

    def update_speech(self, probability: float, confidence: float) -> float:
        """Add a candidate's speech `probability` to the track's evidence, and return the track's."""
        self.speech_sum = _SPEECH_DECAY * self.speech_sum + confidence * probability
        self.speech_weight = _SPEECH_DECAY * self.speech_weight + confidence
        return math.pow(self.speech_sum / self.speech_weight, _SPEECH_EXPONENT)

    def is_crossing(self, other: _Track, distance: float) -> bool:
        """Return whether the two tracks pass closely enough for their peaks to interact."""
        return distance < _MERGE_DISTANCE and math.dist(self.velocity, other.velocity) > _MIN_CROSSING_SPEED

    def update(self, frame: int, predicted: Point, point: Point, is_merged: bool) -> None:
        elapsed_frames = frame - self.last_update_frame
        self.scatter += _SCATTER_GAIN * (math.dist(predicted, point) - self.scatter)
        self.update_count = self.update_count + 1
        self.last_update_frame = frame
        self.last_measurement = point
        anchor_gain = max(_ANCHOR_GAIN, 1 / self.update_count)
        self.anchor_scatter += anchor_gain * (math.dist(self.anchor, point) - self.anchor_scatter)
        self.anchor = [x + anchor_gain * (measured - x) for x, measured in zip(self.anchor, point)]
        self.is_merged = is_merged
        if is_merged:  # A merged peak lies between two sources and measures the velocity of neither.
            gain = _MERGED_GAIN
            velocity_gain = 0.0
        else:
            gain = 1 - (1 - max(_POSITION_GAIN, 2 / (self.update_count + 1))) ** elapsed_frames
            velocity_gain = (
                max(_VELOCITY_GAIN, 1.2 / (self.update_count + 1))
                / elapsed_frames
                * (1 + math.log(max(elapsed_frames / 3, 1)))
            )
        velocity_decay = math.exp((1 - elapsed_frames) / _COAST_FRAMES)
        self.position = [x + gain * (measured - x) for x, measured in zip(predicted, point)]
        self.velocity = [
            velocity_decay * v + velocity_gain * (measured - x)
            for v, x, measured in zip(self.velocity, predicted, point)
        ]


class Tracker:
    """Constant-velocity tracks with greedy gated association. Ids start at 1 and are never reused.

    Args:
        max_sources: Maximum reported tracks per frame.
        min_confidence: Threshold for reporting.
        is_stateful: Whether the estimator's confidence already includes a prior from earlier frames.
        speech_only: Whether to report only the tracks whose candidates so far were speech.
    """

    def __init__(
        self, max_sources: int, min_confidence: float, is_stateful: bool = False, speech_only: bool = False
    ) -> None:
        self._speech_only = speech_only
        self._max_sources = max_sources
        self._min_confidence = min_confidence
        self._prior_odds = 0.0 if is_stateful else _PRIOR_ODDS
        self._tracks: list[_Track] = []
        self._last_id = 0

    def step(
        self, frame: int, points: list[Point], confidence: list[float], speech: list[float] | None = None
    ) -> list[tuple[int, int, float, float]]:
        """Associate one frame's candidates with the tracks.

        Args:
            frame: The frame index, increasing from call to call.
            points: Each candidate's observable components.
            confidence: Each candidate's confidence. Negative values are skipped.
            speech: Each candidate's speech probability, if known.

        Returns:
            Per reported candidate, sorted by id: the track id, the candidate index, the adjusted confidence
            and the track's speech probability.
        """
        threshold = min(_MIN_MATCH_CONFIDENCE, self._min_confidence)
        candidates = {
            index: points[index] for index, probability in enumerate(confidence) if probability >= threshold
        }
        if not candidates:
            return []
        tracks = [track for track in self._tracks if track.is_alive(frame)]
        self._tracks = tracks
        if len(tracks) > _MAX_TRACKS:
            tracks.remove(min(tracks, key=lambda track: track.last_update_frame + 10 * track.update_count))
        for track in tracks:
            track.return_to_anchor(frame)
        predicted = [track.predict_position(frame) for track in tracks]
        matches = self._match(frame, predicted, candidates, confidence)
        established = [
            (track, prediction)
            for track, prediction in zip(tracks, predicted)
            if track.was_dominant
            and track.update_count > 5
            and frame - track.last_update_frame < _MERGE_FRAMES
        ]
        reportable = []
        max_confidence = max(confidence)
        for index, point in candidates.items():
            if index not in matches:
                tracks.append(_Track(point, [0.0] * len(point), frame, point, point))
            track = tracks[matches.get(index, -1)]
            track.was_dominant |= confidence[index] == max_confidence
            probability = track.adjust_confidence(frame, confidence[index], self._prior_odds)
            if index in matches and (
                probability >= _MIN_UPDATE_CONFIDENCE or track.last_confident_frame is None
            ):
                prediction = predicted[matches[index]]
                is_merged = any(
                    track.is_crossing(other, math.dist(prediction, other_prediction))
                    for other, other_prediction in established
                )
                track.update(frame, prediction, point, is_merged)
            if min(probability, confidence[index]) >= _MIN_UPDATE_CONFIDENCE:
                track.last_confident_frame = frame
            track_speech = track.update_speech(speech[index] if speech else math.nan, confidence[index])
            if probability >= self._min_confidence and (
                not self._speech_only or track_speech >= SPEECH_THRESHOLD
            ):
                reportable.append((-probability, index, track, track_speech))
        rows = []
        for negated, index, track, track_speech in sorted(reportable)[: self._max_sources]:
            if not track.id:
                self._last_id += 1
                track.id = self._last_id
            rows.append((track.id, index, -negated, track_speech))
        return sorted(rows)

    def _match(
        self, frame: int, predicted: list[Point], points: dict[int, Point], confidence: list[float]
    ) -> dict[int, int]:
        """Map candidate indices to track indices, preferring near, confident candidates and active tracks."""
        pairs = []
        for track_index, (track, prediction) in enumerate(zip(self._tracks, predicted)):
            gate = track.compute_gate_radius(frame)
            penalty = (
                1.5 / track.update_count
                + 0.4 * track.compute_pause_factor(frame)
                + (track.last_confident_frame is None)
            )
            for index, point in points.items():
                if (distance := track.compute_distance(frame, prediction, point)) < gate:
                    cost = distance / _GATE + penalty - _CONFIDENCE_WEIGHT * confidence[index]
                    pairs.append((cost, index, track_index))
        matches: dict[int, int] = {}
        for _, index, track_index in sorted(pairs):
            if index not in matches and track_index not in matches.values():
                matches[index] = track_index
        return matches
