"""What training and export need to know about a network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor

from auricle.features.base import FeatureExtractor
from auricle.nn.network import Network
from auricle.nn.signatures import ExportSignature, build_vector_signature


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """A trainable network.

    Attributes:
        name: What users pass to `auricle train`.
        build: Creates the network from a config.
        config: The default hyperparameters.
        input: The default feature extractor. It also names the runner, because it is stored in model.json.
        recipe: The default recipe.
        window_frames: The fixed clip length of a network that has one output per clip, else None.
        objective: Selects the loss: one vector per track, a count map over direction, or separation masks.
        build_export_signature: Wraps the network for ONNX export, given example inputs by name.
    """

    name: str
    build: Callable[[Any], Network]
    config: Any
    input: FeatureExtractor
    recipe: str
    window_frames: int | None = None
    objective: Literal["vectors", "map", "masks"] = "vectors"
    build_export_signature: Callable[[Any, dict[str, Tensor]], ExportSignature] = build_vector_signature
