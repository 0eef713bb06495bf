"""The scoring loop: runs a method on labelled recordings and matches its tracks with the truth."""

import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.audio.files import open_audio, read_blocks
from auricle.datasets.discovery import find_recordings
from auricle.datasets.recording import Recording
from auricle.datasets.references import (
    Turn,
    find_reference_audio,
    find_reference_turns,
    read_reference_audio,
    read_turns,
)
from auricle.evaluation.challenge import ChallengeScores, average_challenge_scores, compute_challenge_scores
from auricle.evaluation.matching import Matches, match_tracks
from auricle.evaluation.metrics import Scores, compute_scores
from auricle.evaluation.separation import compute_improvements_db, measure_diarisation_s
from auricle.methods.registry import MethodSpec
from auricle.parallel import get_default_thread_count, map_parallel
from auricle.pipeline.locating import locate_recording
from auricle.pipeline.options import Options
from auricle.pipeline.recordings import open_recording
from auricle.pipeline.separating import separate_tracks
from auricle.results.tracks import Tracks
from auricle.results.turns import find_speaker_turns
from auricle.separation.network import DEFAULT_MASKS, MaskNetwork
from auricle.separation.relinking import relink_tracks
from auricle.separation.synthesis import join_parts

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RecordingResult:
    """A method's output for one recording.

    Attributes:
        recording: The recording.
        tracks: One result per counting mode.
        elapsed_s: Processing time for all modes together.
    """

    recording: Recording
    tracks: list[Tracks]
    elapsed_s: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """A method's results in one counting mode, with one list entry per recording.

    Attributes:
        matches: The assignments of estimates to sources.
        challenge_scores: LOCATA's measures; empty for other corpora.
        elapsed_s: Processing times.
        improvements_db: See `compute_improvements_db`; for the recordings with reference audio.
        diarisation_s: See `measure_diarisation_s`; for the recordings with reference turns.
    """

    matches: list[Matches] = field(default_factory=list)
    challenge_scores: list[ChallengeScores] = field(default_factory=list)
    elapsed_s: list[float] = field(default_factory=list)
    improvements_db: list[FloatArray] = field(default_factory=list)
    diarisation_s: list[tuple[float, float]] = field(default_factory=list)

    def add_tracks(self, recording: Recording, tracks: Tracks) -> None:
        """Match `tracks` with the truth of `recording`, and append the results."""
        self.matches.append(match_tracks(recording.truth, tracks))
        if recording.timeline:
            self.challenge_scores.append(compute_challenge_scores(recording.timeline, tracks))

    def summarize(self) -> dict[str, float | None]:
        """Return all scores, by the keys of docs/evaluation.md."""
        challenge = average_challenge_scores(self.challenge_scores) if self.challenge_scores else {}
        scores = compute_scores(self.matches)._asdict() | challenge
        if self.improvements_db:
            means_db = np.concatenate(self.improvements_db).mean(axis=0).tolist()
            scores |= dict(zip(("sdr_improvement_db", "si_sdr_improvement_db"), means_db))
        if self.diarisation_s:
            error_s, speech_s = np.sum(self.diarisation_s, axis=0).tolist()
            scores["der"] = 100 * error_s / speech_s if speech_s else None
        return scores


def evaluate(
    folder: str | os.PathLike[str] | Sequence[Recording],
    method: MethodSpec | None = None,
    *,
    count_given: bool = False,
    causal: bool = False,
    threads: int | None = None,
) -> Scores:
    """Score a method on labelled recordings.

    Args:
        folder: A labelled directory, a directory of LOCATA or DCASE, or recordings from one.
        method: See `auricle.locate`.
        count_given: Whether to give the method each recording's maximum number of simultaneous sources, and
            to score that many estimates in every frame.
        causal: See `auricle.locate`.
        threads: See `auricle.locate`.

    Raises:
        InputError: The directory, a recording or the method is invalid.
    """
    recordings = (
        find_recordings(Path(folder).expanduser()) if isinstance(folder, str | os.PathLike) else folder
    )
    (evaluation,) = score_recordings(recordings, method, [count_given], causal=causal, thread_count=threads)
    return compute_scores(evaluation.matches)


def score_recordings(
    recordings: Sequence[Recording],
    method: MethodSpec | None,
    counting_modes: Sequence[bool],
    *,
    causal: bool = False,
    thread_count: int | None = None,
    use_references: bool = False,
    on_result: Callable[[RecordingResult], None] = lambda _: None,
) -> list[Evaluation]:
    """Run a method once per recording, and evaluate it in each counting mode.

    Args:
        recordings: At least one.
        method: See `auricle.locate`.
        counting_modes: For each evaluation, whether the number of sources is given.
        causal: Whether to limit the lookahead to that of a live stream.
        thread_count: Total number of threads; all cores by default.
        use_references: Whether to score separation and diarisation too, where a recording has references.
        on_result: Called for each recording, in order.

    Returns:
        One evaluation per entry of `counting_modes`.
    """

    def process_recording(recording: Recording, threads_per_recording: int) -> RecordingResult:
        start_time = time.perf_counter()
        truth = recording.truth
        estimated_count = Options(
            method=method, static=truth.static, causal=causal, threads=threads_per_recording
        )
        given_count = replace(
            estimated_count, sources=max(truth.max_simultaneous_sources, 1), min_confidence=0
        )
        option_sets = [given_count if is_given else estimated_count for is_given in counting_modes]
        with open_recording(recording.path, recording.array) as audio:
            tracks = locate_recording(audio, option_sets)
        return RecordingResult(recording=recording, tracks=tracks, elapsed_s=time.perf_counter() - start_time)

    evaluations = [Evaluation() for _ in counting_modes]
    for result in map_parallel(process_recording, recordings, thread_count or get_default_thread_count()):
        _logger.debug("processed %s in %.3f s", result.recording.path, result.elapsed_s)
        for evaluation, tracks in zip(evaluations, result.tracks):
            evaluation.add_tracks(result.recording, tracks)
            evaluation.elapsed_s.append(result.elapsed_s)
            if use_references:
                _score_references(evaluation, result.recording, tracks, causal)
        on_result(result)
    return evaluations


def _score_references(evaluation: Evaluation, recording: Recording, tracks: Tracks, causal: bool) -> None:
    """Add the scores of `tracks` to `evaluation`, for the kinds of reference that `recording` has."""
    if reference_path := find_reference_audio(recording.path):
        with open_audio(recording.path) as file:
            mixture = np.concatenate(
                [block[:, tracks.array.channel_indices[0]].copy() for block in read_blocks(file)]
            )
            references = read_reference_audio(reference_path, file.samplerate, len(mixture))
            file.seek(0)
            parts = separate_tracks(
                read_blocks(file),
                tracks if causal else relink_tracks(tracks),
                file.samplerate,
                MaskNetwork(DEFAULT_MASKS),
                causal,
            )
            estimates = list(join_parts(list(parts))[1].values())
        evaluation.improvements_db.append(compute_improvements_db(references, mixture, estimates))
    if (turns_path := find_reference_turns(recording.path)) and not np.isnan(tracks.speech_probability).any():
        turns = [
            Turn(turn.start_s, turn.end_s, str(turn.track))
            for turn in find_speaker_turns(tracks, tracks.duration_s)
        ]
        evaluation.diarisation_s.append(
            measure_diarisation_s(read_turns(turns_path), turns, tracks.duration_s)
        )
