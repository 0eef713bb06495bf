"""Resolution and validation of a training request, before any work starts."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from auricle.config import apply_overrides
from auricle.dsp.timebase import FRAMES_PER_SECOND
from auricle.errors import InputError, format_list
from auricle.features.base import FeatureExtractor, SpectralExtractor
from auricle.features.pair import PairExtractor
from auricle.model_store import SHIPPED_MODELS, Model, find_model
from auricle.nn.registry import PINNA_V1_SPEC, find_network_spec
from auricle.nn.spec import NetworkSpec
from auricle.simulation.recipe import load_recipe_with_overrides
from auricle.simulation.scene import Scenes
from auricle.training.beam_clips import BeamClips
from auricle.training.checkpoints import CHECKPOINT_FILE, load_checkpoint
from auricle.training.clips import ClipDataset, RecordedClips, SceneClips, split_directory
from auricle.training.defaults import get_paper_overrides, get_short_run_overrides
from auricle.training.schedule import TrainingConfig, get_presets

_SECTIONS = "model", "input", "schedule", "recipe"
_FINE_TUNING_RATE_FACTOR = 0.2  # Applies to trained weights, on recordings or in a short run.
# Keys that 0.1.0 lacks, with its behavior. An identity omits them, so that its runs are still recognized.
_LATER_DEFAULTS = {"max_gradient_norm": 2.0, "literal_mamba": False}


@dataclass(frozen=True)
class TrainingRequest:
    """The options of `auricle train` that determine the result.

    Attributes:
        network: A network's name, or a Python file.
        recipe: The recipe to simulate, or None for the network's default.
        speech: A directory of speech.
        sounds: A directory of other sounds.
        data: A labelled directory to use instead of simulation.
        init: The model to start from.
        schedule: The name of a preset.
        overrides: Values by dotted key, such as model.width.
        seed: Seeds the data and the initial weights.
        only: Filters `data`; see `find_recordings`.
        half: Selects half of the training scenes; see `Scenes`.
        is_short: Whether to use the defaults for a short run; see `is_short_run`.
    """

    network: str
    recipe: str | None = None
    speech: str | None = None
    sounds: str | None = None
    data: str | None = None
    init: str | None = None
    schedule: str = "fast"
    overrides: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    only: tuple[str, ...] = ()
    half: tuple[int, int] | None = None
    is_short: bool = False

    def get_overrides(self, section: str) -> dict[str, Any]:
        """Return the overrides of `section`, without their prefix."""
        parts = ((*path.partition("."), value) for path, value in self.overrides.items())
        return {name: value for own_section, _, name, value in parts if own_section == section}


class Plan(NamedTuple):
    """Everything that a run needs.

    Attributes:
        request: The options, with the implied overrides included.
        spec: The network's specification.
        config: The network's hyperparameters.
        input: The feature extractor.
        schedule: The training configuration.
        train: The training clips.
        valid: The validation clips.
        init: The model to start from, if any.
        implied_overrides: Stored in the checkpoint, so that a run resumes under another budget.
    """

    request: TrainingRequest
    spec: NetworkSpec
    config: Any
    input: FeatureExtractor
    schedule: TrainingConfig
    train: ClipDataset
    valid: ClipDataset
    init: Model | None
    implied_overrides: dict[str, Any]

    @property
    def crop_frames(self) -> int:
        """Length of a training crop, in frames."""
        frames = min(self.schedule.crop_s * FRAMES_PER_SECOND, self.train.frames)
        return self.spec.window_frames or max(round(frames), 2)

    @property
    def per_frame(self) -> bool:
        """Whether the network has one output per frame, rather than one per crop."""
        return self.spec.window_frames is None

    @property
    def identity(self) -> dict[str, Any]:
        """The JSON data that must be unchanged for a run to resume."""
        paths = {name: getattr(self.request, name) for name in ("speech", "sounds", "data")}
        fields = {
            "network": self.spec.name,
            "model": _omit_later_defaults(self.config),
            "input": asdict(self.input),
            "schedule": _omit_later_defaults(self.schedule),
            "set of clips": self.train.identity,
            "init": self.init and self.init.directory.resolve().name,
            "seed": self.request.seed,
            "part of the data": self.request.only or self.request.half,
            **{name: path and Path(path).resolve().name for name, path in paths.items()},
        }
        return json.loads(json.dumps(fields))


def make_plan(request: TrainingRequest, output_directory: Path | None = None) -> Plan:
    """Resolve `request`, which may resume the run in `output_directory`. Raise InputError if invalid."""
    spec = find_network_spec(request.network)
    presets = get_presets(spec)
    if unknown := {path.partition(".")[0] for path in request.overrides}.difference(_SECTIONS):
        raise InputError(
            f"the section {min(unknown)} is unknown; set a key of {format_list(_SECTIONS, 'or')}"
        )
    if request.schedule not in presets or not 0 <= request.seed < 2**32:
        raise InputError(
            f"schedule must be {format_list(presets, 'or')} and seed from 0 to 2^32 - 1, got "
            f"{request.schedule!r} and {request.seed}"
        )
    if request.data and (
        request.recipe or request.speech or request.sounds or request.get_overrides("recipe")
    ):
        raise InputError("--data replaces --recipe, --speech and --sounds; give one or the others")
    init = None if request.init is None else _find_initial_model(request.init, spec)
    is_resumed = output_directory and (output_directory / CHECKPOINT_FILE).exists()
    checkpoint = load_checkpoint(output_directory) if output_directory and is_resumed else None
    if spec.name == PINNA_V1_SPEC.name and _continues_pinna_v1(request, init, checkpoint):
        spec = PINNA_V1_SPEC
    implied = checkpoint.get("implied_overrides", {}) if checkpoint else _get_implied_overrides(request, spec)
    request = replace(request, overrides=implied | request.overrides)
    config = spec.config
    extractor = spec.input
    schedule = presets[request.schedule]
    if init:
        config = apply_overrides(config, init.config, "model.")
        extractor = init.description.input
    if init and request.data:
        schedule = apply_overrides(schedule, _get_fine_tuning_keys(schedule))
    config = apply_overrides(config, request.get_overrides("model"), "model.")
    extractor = apply_overrides(extractor, request.get_overrides("input"), "input.")
    schedule = apply_overrides(schedule, request.get_overrides("schedule"), "schedule.")

    datasets: list[ClipDataset]
    if request.data and spec.objective == "masks":
        raise InputError(f"{spec.name} trains on simulated scenes, which have references; omit --data")
    if request.data:
        splits = split_directory(Path(request.data).expanduser(), request.only)
        extractor = extractor.adapt_to(splits[0][0].recording.array)
        datasets = [RecordedClips(segments, extractor, config.tracks) for segments in splits]
    else:
        recipe = load_recipe_with_overrides(request.recipe or spec.recipe, request.get_overrides("recipe"))
        scenes = partial(
            Scenes,
            recipe,
            seed=request.seed,
            speech=request.speech,
            sounds=request.sounds,
            references=spec.objective == "masks",
        )
        scene_sets = [scenes(split="train", half=request.half), scenes(split="valid")]
        if scene_sets[0].array is not None:
            extractor = extractor.adapt_to(scene_sets[0].array)
        elif isinstance(extractor, SpectralExtractor):
            raise InputError(f"{spec.name} is for one array, and the recipe's are random; name one in it")
        datasets = [
            BeamClips(scenes) if scenes.references else SceneClips(scenes, extractor, config.tracks)
            for scenes in scene_sets
        ]
    if isinstance(extractor, PairExtractor) and hasattr(config, "spacing_m"):
        config = replace(config, spacing_m=extractor.spacing_m)
    return Plan(request, spec, config, extractor, schedule, datasets[0], datasets[1], init, implied)


def _get_implied_overrides(request: TrainingRequest, spec: NetworkSpec) -> dict[str, Any]:
    has_init = request.init is not None
    if request.schedule == "paper":
        return get_paper_overrides(spec, has_init, bool(request.recipe or request.data))
    if not request.is_short:
        return {}
    keys = _get_fine_tuning_keys(get_presets(spec)[request.schedule]) if has_init else {}
    return get_short_run_overrides(spec, has_init) | {f"schedule.{name}": keys[name] for name in keys}


def _get_fine_tuning_keys(schedule: TrainingConfig) -> dict[str, float]:
    rates = {name: _FINE_TUNING_RATE_FACTOR * getattr(schedule, name) for name in ("adam_rate", "muon_rate")}
    return rates | {"settled_share": 1}


def _omit_later_defaults(config: Any) -> dict[str, Any]:
    return dict(item for item in asdict(config).items() if item not in _LATER_DEFAULTS.items())


def _continues_pinna_v1(
    request: TrainingRequest, init: Model | None, checkpoint: dict[str, Any] | None
) -> bool:
    """Return whether a model, checkpoint or configuration of the first Pinna architecture is in use."""
    if init:
        return init.description.input == PINNA_V1_SPEC.input
    if checkpoint:
        return bool(checkpoint["identity"].get("input") == asdict(PINNA_V1_SPEC.input))
    return bool(request.get_overrides("model").keys() & (asdict(PINNA_V1_SPEC.config).keys() - {"tracks"}))


def _find_initial_model(name: str, spec: NetworkSpec) -> Model:
    model = find_model(name)
    if not model:
        raise InputError(f"--init {name} is not {format_list([*SHIPPED_MODELS, 'a model directory'], 'or')}")
    if model.description.network != spec.name:
        raise InputError(f"{model.name} holds {model.description.network}, not {spec.name}; train that")
    return model
