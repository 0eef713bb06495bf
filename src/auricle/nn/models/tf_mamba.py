"""TF-Mamba (Xiao and Das, arXiv 2409.05034): Mambas along frequency and time, and a spectrum over azimuth."""

import math
from dataclasses import dataclass
from functools import partial
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from auricle.nn.layers.mamba import Mamba
from auricle.nn.layers.planes import compute_cartesian_maps
from auricle.nn.layers.resnet import build_conv_norm
from auricle.nn.layers.sequences import apply_along_axis
from auricle.nn.models.pair_network import BINS, build_half_circle, pool_frames
from auricle.nn.network import VectorNetwork
from auricle.schema import key

_TARGET_WIDTH = math.radians(8)
_PEAK_WINDOW_DEG = 11  # A peak is the maximum within this window.


@dataclass(frozen=True)
class Config:
    """The hyperparameters of TF-Mamba."""

    width: int = key(64, 4, 1024)
    expansions: tuple[int, ...] = key((2, 2, 4, 4, 8), 1, 16)  # Mamba expansion per block.
    per_bin: int = key(12, 1, 256)  # Features per bin at the head's input.
    tracks: int = key(2, 1, 4)


class TfMamba(VectorNetwork):
    """A dense encoder, bidirectional Mambas along both axes, and a linear head over azimuth."""

    directions: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.front = _DenseEncoder(config.width)
        self.layers = nn.ModuleList(
            _BiMamba(config.width, expansion) for expansion in config.expansions for _ in range(2)
        )
        self.squeeze = nn.Linear(config.width, config.per_bin)
        self.register_buffer("directions", build_half_circle(), persistent=False)
        self.head = nn.Linear(BINS * config.per_bin, len(self.directions))

    @override
    def encode(self, features: Tensor) -> list[Tensor]:
        """Return the spatial spectrum, shape (batch, frames, 181)."""
        tf_features = self.front(compute_cartesian_maps(features)).permute(0, 2, 3, 1)
        for depth, layer in enumerate(self.layers):  # Alternates between frequency and time.
            # Without checkpointing, the activations take gigabytes per second of audio.
            apply_layer = (
                partial(checkpoint, apply_along_axis, use_reentrant=False)
                if self.training
                else apply_along_axis
            )
            tf_features = apply_layer(layer, tf_features, 2 - depth % 2)
        return [self.head(self.squeeze(pool_frames(tf_features)).tanh().flatten(2)).float()]

    @override
    def decode(self, encoded: Tensor) -> Tensor:
        local_maxima = functional.max_pool1d(encoded, _PEAK_WINDOW_DEG, 1, _PEAK_WINDOW_DEG // 2)
        heights, index = torch.where(encoded >= local_maxima, encoded, -1e3).topk(self.config.tracks)
        return self.directions[index] * heights.clamp(1e-3, 1.0)[..., None]

    @override
    def own_loss(self, encoded: Tensor, targets: Tensor) -> Tensor:
        angles = (targets[:, :, :, None] * self.directions).sum(4).clamp(-1, 1).acos()
        bumps = torch.exp(-(angles / _TARGET_WIDTH).square()) * targets.any(3, keepdim=True)
        return functional.mse_loss(encoded, bumps.amax(2))


class _DenseEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        start = width // 2
        growth = width // 4
        self.first = build_conv_norm(4, start, 3)
        self.dense = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm2d(start + depth * growth),
                nn.ReLU(),
                nn.Conv2d(start + depth * growth, growth, 3, padding=2**depth, dilation=2**depth),
            )
            for depth in range(4)
        )
        self.last = build_conv_norm(start + 4 * growth, width, 3)

    @override
    def forward(self, feature_maps: Tensor) -> Tensor:
        maps = self.first(feature_maps).relu()
        for layer in self.dense:
            maps = torch.cat([maps, layer(maps)], 1)
        return self.last(maps).relu()


class _BiMamba(nn.Module):
    def __init__(self, width: int, expansion: int) -> None:
        super().__init__()
        self.onward, self.backward = (Mamba(width, False, expansion) for _ in range(2))
        self.norm = nn.LayerNorm(width)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        return self.norm(sequence + (self.onward(sequence) + self.backward(sequence.flip(1)).flip(1)) / 2)
