"""The separator's mask network. It refines one source's spatial mask and gates its beams, for any array."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from auricle.features.beams import BIN_COUNT
from auricle.nn.network import Network
from auricle.nn.signatures import ExportSignature, GraphInput
from auricle.schema import key

_BINS_PER_BAND = 4
_PLANE_COUNT = 12
_OUTPUT_COUNT = 3
_POWER_FLOOR = 1e-4
_DILATIONS = 1, 3, 9, 2  # In bands. Each block also sees one step on each side.


@dataclass(frozen=True)
class Config:
    """The `model.*` keys."""

    width: int = key(48, 16, 256)
    tracks: int = key(1, 1, 1)


class _Block(nn.Module):
    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.across_bands = nn.Conv2d(width, width, (1, 3), padding=(0, dilation), dilation=(1, dilation))
        self.across_steps = nn.Conv2d(width, width, (3, 1), padding=(1, 0))
        self.full_band = nn.Conv2d(width, width, 1)

    @override
    def forward(self, hidden: Tensor) -> Tensor:
        mixed = self.across_bands(hidden).relu()
        return hidden + self.across_steps(mixed) + self.full_band(mixed.mean(3, keepdim=True))


class SeparatorNetwork(Network):
    """A convolutional network over steps and bands of four bins."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.stem = nn.Conv2d(_PLANE_COUNT * _BINS_PER_BAND, config.width, 1)
        self.band_embedding = nn.Parameter(torch.zeros(1, config.width, 1, BIN_COUNT // _BINS_PER_BAND))
        self.blocks = nn.Sequential(*(_Block(config.width, dilation) for dilation in _DILATIONS))
        self.merge = nn.Conv2d(config.width + _PLANE_COUNT * _BINS_PER_BAND, config.width, 1)
        self.head = nn.Conv2d(config.width, _OUTPUT_COUNT * _BINS_PER_BAND, 1)

    @override
    def forward(self, features: Tensor) -> Tensor:
        """Return the source's share of the first microphone's power, and the gains of its two beams.

        Args:
            features: See `auricle.features.beams.assemble_features`, shape (batch, steps, 6, 2, bins).

        Returns:
            Values from 0 to 1, shape (batch, steps, 3, bins).
        """
        planes = (
            _compute_planes(features).unflatten(3, (-1, _BINS_PER_BAND)).permute(0, 2, 4, 1, 3).flatten(1, 2)
        )
        planes = planes.contiguous(memory_format=torch.channels_last)
        hidden = self.blocks(self.stem(planes) + self.band_embedding)
        logits = self.head(self.merge(torch.cat([hidden, planes], 1)).relu()).float()
        return logits.sigmoid().unflatten(1, (_OUTPUT_COUNT, -1)).permute(0, 3, 1, 4, 2).flatten(3)

    @override
    def compile_slow_parts(self) -> None:
        self.compile(dynamic=False)


def build_signature(network: Network, examples: dict[str, Tensor]) -> ExportSignature:
    """Return the signature from "features" to "masks". `examples` has a training clip, with its reference."""
    features = examples["features"].permute(0, 1, 3, 4, 2)[:, :, :-1]
    return ExportSignature(network, {"features": GraphInput(features, {1: "steps"})}, ["masks"])


def _compute_planes(features: Tensor) -> Tensor:
    """Return log powers, the signals' phase agreement, and the masks, shape (batch, steps, 12, bins)."""
    mvdr, wiener, noise, microphone, initial_masks, masks = features.unbind(2)

    def correlate(first: Tensor, second: Tensor) -> Tensor:
        return (first * second).sum(2, keepdim=True)

    signals = mvdr, wiener, microphone, noise, microphone - wiener - noise
    powers = [correlate(signal, signal) + _POWER_FLOOR for signal in signals]
    cosines = [
        correlate(signals[first], signals[second]) * (powers[first] * powers[second]).rsqrt()
        for first, second in ((0, 1), (0, 2), (1, 2))
    ]
    levels = [power.log() for power in powers]
    ratios = [0.4 * (level - levels[2]) for level in levels]
    return torch.cat([0.25 * levels[2] + 1, *ratios[:2], *ratios[3:], *cosines, initial_masks, masks], 2)
