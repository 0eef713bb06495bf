"""The list of methods, and lookup by name or model directory.

Estimators are imported on first use, so that `auricle --help` can read this list without NumPy.
"""

import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from auricle.errors import InputError, format_list
from auricle.io.text import normalize_name

if TYPE_CHECKING:
    from auricle.arraytypes import IntArray
    from auricle.geometry.array import Array
    from auricle.methods.protocol import DoaEstimator, EstimatorConfig
    from auricle.model_store import Model

type MethodSpec = str | os.PathLike[str]

NEAR_FIELD = "near-field"
MAX_COMPACT_APERTURE_M = 1.05  # The widest array that Pinna has trained on.
_PAIR = "two microphones"
_SPHERE = "spheres, Ambisonics of order 3"
_RUNNERS = {
    "sliding-window": "auricle.methods.neural.sliding_window:SlidingWindowRunner",
    "pinna": "auricle.methods.neural.pinna.runner:PinnaRunner",
}


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    """A localization method.

    Attributes:
        name: What users pass as `method`.
        select_microphones: Returns the indices of the microphones of an array that the method uses.
        create_estimator: Creates an estimator for the array of those microphones.
        is_stateful: Whether the confidence already includes a prior from earlier frames.
        detects_speech: Whether its candidates have a speech probability.
        has_map: Whether it can return a map over direction.
        parameter_count: 0 for a classical method.
        is_shipped: Whether it runs without training.
        arrays: The supported arrays, as text.
        description: A few words for `auricle models`.
    """

    name: str
    select_microphones: Callable[[Array], IntArray]
    create_estimator: Callable[[Array, EstimatorConfig], DoaEstimator]
    is_stateful: bool = False
    detects_speech: bool = False
    has_map: bool = True
    parameter_count: int = 0
    is_shipped: bool = True
    arrays: str = ""
    description: str = ""


def _define_classical(name: str, class_path: str, description: str, arrays: str = "any") -> MethodInfo:
    def create_estimator(array: Array, config: EstimatorConfig) -> DoaEstimator:
        return pkgutil.resolve_name(f"auricle.methods.classical.{class_path}")(array, config)

    return MethodInfo(
        name=name,
        select_microphones=_select_all_microphones,
        create_estimator=create_estimator,
        arrays=arrays,
        description=description,
    )


def _define_network(
    name: str, parameter_count: int, arrays: str, description: str, is_shipped: bool = False
) -> MethodInfo:
    return MethodInfo(
        name=name,
        select_microphones=lambda array: find_method(name).select_microphones(array),
        create_estimator=lambda array, config: find_method(name).create_estimator(array, config),
        parameter_count=parameter_count,
        is_shipped=is_shipped,
        arrays=arrays,
        description=description,
    )


def _select_all_microphones(array: Array) -> IntArray:
    import numpy as np

    return np.arange(array.microphone_count)


METHODS = (
    _define_network("pinna", 223_414, "any", "Auricle's own network", is_shipped=True),
    _define_network("pinna-large", 1_115_062, "any", "the same, more accurate and slower", is_shipped=True),
    _define_network("fa-stateformer", 2_228_720, _PAIR, "ResNet, Mamba+ and attention", is_shipped=True),
    _define_network("mf-amnet", 2_111_974, _SPHERE, "complex, multi-scale convolutions", is_shipped=True),
    _define_classical("srp-phat", "srp_phat:SrpPhat", "steered response power"),
    _define_classical("music", "music:Music", "distance from the signal subspace"),
    _define_classical("mvdr", "mvdr:Mvdr", "Capon's spectrum"),
    _define_classical("gcc-phat", "gcc_phat:GccPhat", "cross-correlation of pairs", "all but Ambisonics"),
    _define_classical("dpd-music", "dpd_music:DpdMusic", "MUSIC where one path dominates"),
    _define_classical("intensity", "intensity:Intensity", "the active intensity vector"),
    _define_classical(
        NEAR_FIELD, "near_field:NearFieldEstimator", "spherical waves, with distance", "wide, in free air"
    ),
    _define_network("crnn-r", 731_654, _PAIR, "causal convolutions and a GRU"),
    _define_network("resnet-conformer", 4_204_998, _PAIR, "ResNet and Conformer"),
    _define_network("conbimamba", 2_479_430, _PAIR, "Conformer with Mambas for attention"),
    _define_network("ipdnet", 1_786_880, _PAIR, "LSTMs for the direct-path phase"),
    _define_network("tf-mamba", 1_953_281, _PAIR, "Mambas along time and frequency"),
    _define_network("shpm-r", 970_982, _SPHERE, "real, on magnitude and phase"),
    _define_network("shpm-cr", 1_932_742, _SPHERE, "the same with complex layers"),
    _define_network("ms", 1_931_718, _SPHERE, "streams for real and imaginary parts"),
    _define_network("cv-cnn", 1_934_086, _SPHERE, "complex batch norm and dropout"),
    _define_network("cvraen", 3_150_342, _SPHERE, "complex residual blocks"),
    _define_network("sadoanet", 990_470, _SPHERE, "sparse augmentation and beams"),
    _define_network("sdl", 970_982, _SPHERE, "real, on the strongest bins"),
)


def list_shipped_methods() -> list[str]:
    """Return the names of the methods that run without training."""
    return [method.name for method in METHODS if method.is_shipped]


def list_classical_methods() -> list[str]:
    """Return the names of the methods that have no trained parameters."""
    return [method.name for method in METHODS if not method.parameter_count]


def select_default_method(array: Array) -> str:
    """Return the most accurate method for `array`: Pinna within its training range, else a classical one."""
    if array.is_ambisonic or (
        array.microphone_count <= 64 and 0.025 <= array.aperture_m <= MAX_COMPACT_APERTURE_M
    ):
        return "pinna"
    if array.aperture_m > MAX_COMPACT_APERTURE_M and array.is_open:
        return NEAR_FIELD
    return "music" if array.coverage.kind in ("line", "flat") else "srp-phat"


def find_method(spec: MethodSpec) -> MethodInfo:
    """Resolve a method's name or a model directory. A name takes precedence over a directory.

    Raises:
        InputError: `spec` is unknown, names an untrained network, or is an invalid model directory.
    """
    from auricle.model_store import find_model

    name = normalize_name(spec) if isinstance(spec, str) else None
    listed_method = next((method for method in METHODS if method.name == name), None)
    if listed_method and not listed_method.parameter_count:
        return listed_method
    if model := find_model(spec):
        runner = pkgutil.resolve_name(_RUNNERS[model.description.input.runner])
        return MethodInfo(
            name=model.name,
            select_microphones=partial(_select_model_microphones, model),
            create_estimator=partial(runner, model),
            is_stateful=runner.is_stateful,
            detects_speech=model.description.input.detects_speech,
            has_map=model.description.input.runner == "pinna",
            parameter_count=model.description.parameters,
        )
    if listed_method:
        raise InputError(f"{name} comes without weights; run `auricle train {name}` and give its directory")
    names = format_list([*list_shipped_methods(), "a model directory"], "or")
    raise InputError(f"the method {os.fspath(spec)!r} is unknown; use {names}")


def _select_model_microphones(model: Model, array: Array) -> IntArray:
    microphone_indices = model.description.input.select_microphones(array)
    if microphone_indices is None:
        raise InputError(
            f"{model.name} needs {model.description.input}, which {array.name} does not give; "
            f"use the method {select_default_method(array)}"
        )
    return microphone_indices
