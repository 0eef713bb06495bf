"""The interface that training and export require of a network."""

from typing import Any, override

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Base class of all trainable networks."""

    config: Any  # A frozen dataclass with at least the field `tracks`.
    growable: tuple[str, ...] = ()  # Name prefixes of the weights that accept narrower stored tensors.
    # Name prefixes of the layers that are the identity while their weights are zero.
    residual: tuple[str, ...] = ()

    @property
    def parameter_count(self) -> int:
        """The number of scalar parameters."""
        return sum(parameter.numel() for parameter in self.parameters())

    def compile_slow_parts(self) -> None:
        """Apply `torch.compile` to the submodules that dominate a training step."""
        raise NotImplementedError


class VectorNetwork(Network):
    """A network that outputs one vector per track: a unit vector to its source, or zero if inactive.

    It outputs one set per 0.1 s frame or, if its spec has `window_frames`, one per clip of that length.
    """

    front: nn.Module  # The most expensive part, which `compile_slow_parts` compiles.
    head: nn.Linear

    def encode(self, features: Tensor) -> list[Tensor]:
        """Map `features` to intermediate representations (batch, frames, width). The last feeds the head."""
        raise NotImplementedError

    def decode(self, encoded: Tensor) -> Tensor:
        """Map `encoded` (batch, frames, width) to vectors (batch, frames, tracks, 3)."""
        # bf16 would quantize directions to 0.2 degrees.
        with torch.autocast(encoded.device.type, enabled=False):
            return self.head(encoded.float()).unflatten(2, (-1, 3))

    def own_loss(self, encoded: Tensor, targets: Tensor) -> Tensor | None:
        """Return a network-specific loss on `encoded`, or None to use the vector loss."""
        return None

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Map `features` (batch, steps, bins, channels, 2) to vectors (batch, frames, tracks, 3)."""
        return self.decode(self.encode(features)[-1])

    @override
    def compile_slow_parts(self) -> None:
        self.front.compile(dynamic=False)
