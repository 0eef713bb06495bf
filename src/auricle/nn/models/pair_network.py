"""The base class of the two-microphone networks, whose input has shape (batch, steps, bins, 2, 2)."""

from fractions import Fraction
from typing import override

import torch
from torch import Tensor, nn

from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.errors import InputError
from auricle.features.base import HOP
from auricle.features.pair import PairExtractor
from auricle.geometry.directions import from_angles
from auricle.nn.layers.planes import Phase, polar_planes
from auricle.nn.layers.resnet import build_conv_norm
from auricle.nn.layers.sequences import pool_sequence
from auricle.nn.network import VectorNetwork

BINS = len(PairExtractor.bins)
_STEPS_PER_FRAME = Fraction(FRAME_SAMPLES, HOP)


class PairNetwork(VectorNetwork):
    """Runs `front` per STFT step, pools to `rate` steps per frame, then runs `embed`, `units` and `head`."""

    embed: nn.Module
    units: nn.Module
    rate = 1

    @override
    def encode(self, features: Tensor) -> list[Tensor]:
        embedded = self.embed(pool_frames(self.front(features), self.rate))
        representations = embedded, self.units(embedded.float())
        return [sequence.unflatten(1, (-1, self.rate)).mean(2) for sequence in representations]

    @override
    def decode(self, encoded: Tensor) -> Tensor:
        return super().decode(encoded).tanh()


def pool_frames(sequence: Tensor, rate: int = 1) -> Tensor:
    """Average `sequence` (batch, steps, ...) to `rate` steps per 0.1 s frame."""
    frame_count = sequence.shape[1] * _STEPS_PER_FRAME.denominator // _STEPS_PER_FRAME.numerator
    means = pool_sequence(sequence.flatten(2), frame_count * rate, float(_STEPS_PER_FRAME / rate))
    return means.unflatten(2, sequence.shape[2:])


def pool_bands(maps: Tensor, bands: int) -> Tensor:
    """Average `maps` (batch, channels, steps, bins) to (batch, steps, channels x bands)."""
    return maps.unflatten(3, (bands, -1)).mean(4).transpose(1, 2).flatten(2)


def check_sizes(pooling_count: int, bands: int, width: int = 2, heads: int = 1) -> None:
    """Raise InputError unless `bands` divides the pooled bins and `width` suits the attention `heads`."""
    if not pooling_count or BINS % (bands << pooling_count):
        raise InputError(
            f"model.bands must divide the {BINS >> pooling_count} bins that remain after "
            f"{pooling_count} blocks, and there must be at least one block; got {bands}"
        )
    if width % (2 * heads):
        raise InputError(f"model.width must be a multiple of twice model.heads, got {width} and {heads}")


def build_half_circle() -> Tensor:
    """Return unit vectors at 0 to 180 degrees of azimuth, shape (181, 3)."""
    return torch.tensor(from_angles(range(181))).float()


class ResNet(nn.Sequential):
    """A stem to which stages are appended. The output has shape (batch, steps, channels x bands)."""

    def __init__(self, phase: Phase, channels: int, bands: int) -> None:
        super().__init__(build_conv_norm(4, channels, 3), nn.ReLU(inplace=True))
        self.phase = phase
        self.bands = bands

    @override
    def forward(self, input: Tensor) -> Tensor:
        maps = polar_planes(input, self.phase)
        for layer in self:
            maps = layer(maps)
        return pool_bands(maps, self.bands)
