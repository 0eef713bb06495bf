"""The cache in which experiments share trained runs, test sets and errors."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import BaseFileLock, FileLock

from auricle.datasets.discovery import find_recordings
from auricle.datasets.recording import Recording
from auricle.errors import InputError
from auricle.evaluation.matching import Matches
from auricle.evaluation.scoring import score_recordings
from auricle.experiments.definition import Condition, Experiment, Variant
from auricle.io.atomic import atomic_write
from auricle.model_store import MANIFEST_FILE, find_model
from auricle.simulation.recipe import load_recipe_with_overrides
from auricle.simulation.scene import Scenes
from auricle.simulation.writer import write_scenes
from auricle.training.budget import Budget
from auricle.training.checkpoints import load_checkpoint
from auricle.training.defaults import is_short_run
from auricle.training.hardware import Hardware
from auricle.training.history import History
from auricle.training.loop import Trainer
from auricle.training.plan import Plan, TrainingRequest, make_plan

_CLIPS_PER_MINUTE = 12
_MIN_TEST_CLIPS = 4
_FINE_TUNING_BUDGET_FRACTION = 0.2


class Repeat(NamedTuple):
    """One repetition of a run."""

    seed: int
    # The half of the training scenes to train on; the other is the test set.
    half: tuple[int, int] | None = None


class MethodResult(NamedTuple):
    """The result of one method on one test set."""

    matches: list[Matches]
    ms_per_s: float
    audio_hours: float | None = None  # Of training audio.


@dataclass(frozen=True)
class ExperimentStore:
    """A directory that caches the products of experiments.

    Attributes:
        directory: The root of the cache.
        budget: Per run. Without a limit, the paper's schedule is used.
        speech: A directory of speech, or None for the synthetic voice.
        locata: The LOCATA corpus, if available.
        test_clips: Clips per test set, or None to derive it from the budget.
        hardware: The resources of each run.
        on_message: Receives status messages.
    """

    directory: Path
    budget: Budget
    speech: str | None
    locata: Path | None
    test_clips: int | None
    hardware: Hardware
    on_message: Callable[[str], None]

    def build_plan(self, experiment: Experiment, variant: Variant, repeat: Repeat) -> Plan:
        """Return the training plan of `variant` for one `repeat`."""
        schedule = "fast" if self.budget.is_limited else "paper"
        overrides = experiment.set | variant.set
        request = TrainingRequest(
            variant.network, experiment.recipe, self.speech, schedule=schedule, overrides=overrides
        )
        is_short = is_short_run(self.budget, self.hardware)
        return make_plan(replace(request, seed=repeat.seed, half=repeat.half, is_short=is_short))

    def prepare_method(self, experiment: Experiment, variant: Variant, repeat: Repeat) -> str:
        """Train `variant` unless it is cached, and return the `method` argument for `locate`."""
        if variant.method:
            return variant.method
        plan = self.build_plan(experiment, variant, repeat)
        run_directory = self._train(plan, self.budget)
        if variant.fine_tune:
            request = TrainingRequest(
                variant.network,
                data=str(self._get_locata_directory()),
                init=str(run_directory),
                only=variant.fine_tune,
            )
            fine_tuning_plan = make_plan(replace(request, seed=repeat.seed, schedule=plan.request.schedule))
            run_directory = self._train(fine_tuning_plan, self.budget.scale(_FINE_TUNING_BUDGET_FRACTION))
        return str(run_directory)

    def prepare_recordings(
        self, experiment: Experiment, condition: Condition, repeat: Repeat
    ) -> list[Recording]:
        """Simulate the test set of `condition` unless it is cached, and return its recordings."""
        if condition.locata:
            recordings = find_recordings(self._get_locata_directory(), condition.locata)
            return (
                [_select_channels(recording, experiment.channels) for recording in recordings]
                if experiment.channels
                else recordings
            )
        recipe = load_recipe_with_overrides(experiment.recipe, experiment.test | condition.test)
        other_half = repeat.half and (repeat.half[0], 1 - repeat.half[1])
        scenes = Scenes(recipe, split="train" if other_half else "test", speech=self.speech, half=other_half)
        requested_count = self.test_clips or (
            self.budget.minutes and max(int(_CLIPS_PER_MINUTE * self.budget.minutes), _MIN_TEST_CLIPS)
        )
        count = min(int(requested_count or recipe.count.test), len(scenes))
        speech = self.speech and Path(self.speech).resolve().name
        directory = self.directory / "sets" / _compute_digest(asdict(recipe), other_half, count, speech)
        with self._create_lock(directory):
            write_scenes(scenes, directory, count, self.hardware.threads, lambda _: None)
        return find_recordings(directory)

    def evaluate(self, method: str, recordings: list[Recording], count_given: bool) -> MethodResult:
        """Evaluate `method` on `recordings`, unless the result is cached."""
        model = find_model(method)
        method_identity = (model.directory / MANIFEST_FILE).read_text("utf-8") if model else method
        tested = [(str(recording.path.resolve()), recording.array.channels) for recording in recordings]
        digest = _compute_digest(method_identity, tested, count_given, _hash_source_code())
        path = self.directory / "errors" / f"{digest}.json"
        if not path.exists():
            self.on_message(f"testing {Path(method).name} on {len(recordings)} recordings")
            (evaluation,) = score_recordings(
                recordings, method, [count_given], thread_count=self.hardware.threads
            )
            matches = [
                [errors.round(3).tolist(), worst.round(3).tolist(), *counts]
                for errors, worst, *counts in evaluation.matches
            ]
            elapsed_s = sum(evaluation.elapsed_s)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as temporary_path:
                temporary_path.write_text(json.dumps([matches, elapsed_s]), encoding="utf-8")
        matches, elapsed_s = json.loads(path.read_bytes())
        is_own = model and model.directory.is_relative_to(self.directory / "runs")
        return MethodResult(
            [Matches(np.array(errors), np.array(worst), *counts) for errors, worst, *counts in matches],
            1e3 * elapsed_s / sum(recording.duration_s for recording in recordings),
            History(**load_checkpoint(Path(method))["history"]).audio_s / 3600 if is_own else None,
        )

    def _train(self, plan: Plan, budget: Budget) -> Path:
        source = Path(plan.request.network).expanduser()
        code = source.read_text("utf-8") if source.suffix == ".py" else None
        limit = astuple(budget) if budget.audio_hours else budget.minutes
        run_directory = (
            self.directory / "runs" / f"{plan.spec.name}-{_compute_digest(plan.identity, limit, code)}"
        )
        with self._create_lock(run_directory):
            if not (run_directory / MANIFEST_FILE).exists():
                self.on_message(f"training {run_directory.name}")
                Trainer(plan, run_directory, budget, self.hardware).run(lambda _: None, lambda _: None)
        return run_directory

    def _create_lock(self, path: Path) -> BaseFileLock:
        """Return a lock under which one job creates `path` while the others wait."""
        return FileLock(self.directory / ".locks" / path.name)

    def _get_locata_directory(self) -> Path:
        if not self.locata:
            raise InputError("this experiment needs the LOCATA corpus; give its directory with --locata")
        return self.locata


def _select_channels(recording: Recording, channels: tuple[int, ...]) -> Recording:
    if max(channels) > recording.array.microphone_count:
        raise InputError(
            f"{recording.path} has no channel {max(channels)}; correct the experiment's channels"
        )
    return recording._replace(array=recording.array.subset(np.array(channels) - 1))


@cache
def _hash_source_code() -> str:
    """Return a digest of Auricle's code, on which scores depend through the methods, tracker and scorer."""
    return _compute_digest(
        [path.read_text("utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    )


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]
