"""Overrides that a request implies: the papers' settings, and smaller steps for a short run."""

from typing import Any

from auricle.nn.spec import NetworkSpec
from auricle.training.budget import Budget
from auricle.training.hardware import Hardware

_MAX_SHORT_CORE_MINUTES = 60
_MAX_SHORT_AUDIO_HOURS = 2
_PAPER_SPHERE_SCENES = {"recipe.sources.count": 1, "recipe.noise.kinds": "white", "model.tracks": 1}


def is_short_run(budget: Budget, hardware: Hardware) -> bool:
    """Return whether `budget` allows only some hundred steps of the default size on `hardware`."""
    return budget.audio_s <= 3600 * _MAX_SHORT_AUDIO_HOURS or (
        not hardware.on_gpu and budget.wall_s * hardware.threads <= 60 * _MAX_SHORT_CORE_MINUTES
    )


def get_short_run_overrides(spec: NetworkSpec, has_init: bool) -> dict[str, Any]:
    """Return the overrides that give `spec` more, smaller steps.

    With `has_init`, the crop is kept, because it is also the window in which the model runs.
    """
    if spec.input.kind != "pair" and spec.objective != "map":
        return {}
    return {"schedule.batch": 2} | ({} if has_init else {"schedule.crop_s": 0.8})


def get_paper_overrides(spec: NetworkSpec, has_init: bool, has_own_data: bool) -> dict[str, Any]:
    """Return the overrides with which `spec` trains as its paper states.

    Args:
        spec: The network.
        has_init: Whether initial weights determine the model's keys.
        has_own_data: Whether a recipe or recordings replace the paper's scenes.
    """
    overrides: dict[str, Any] = {"schedule.max_gradient_norm": 0}
    if not has_init and hasattr(spec.config, "literal_mamba"):
        overrides["model.literal_mamba"] = True
    if not has_init and hasattr(spec.config, "aligned"):
        overrides |= {"model.aligned": False, "model.compression": 0}
        overrides |= {} if has_own_data else _PAPER_SPHERE_SCENES
    return overrides
