"""IPDnet: estimates each source's direct-path phase difference, and matches it against templates."""

import math
from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.features.pair import SPEED_OF_SOUND, PairExtractor
from auricle.geometry.array import MAX_APERTURE_M
from auricle.nn.layers.assignment import compute_min_assignment_cost
from auricle.nn.layers.planes import compute_cartesian_maps
from auricle.nn.layers.recurrent import Recurrent
from auricle.nn.layers.sequences import apply_along_axis
from auricle.nn.models.pair_network import BINS, build_half_circle, pool_frames
from auricle.nn.network import VectorNetwork
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    """The hyperparameters of IPDnet."""

    width: int = key(256, 2, 4096)  # Output width of each bidirectional LSTM.
    channels: int = key(128, 1, 1024)  # Channels of the head.
    dropout: float = key(0.2, 0, 0.9)
    spacing_m: float = key(0.08, 0.001, 4 * MAX_APERTURE_M)  # Training sets this from the array.
    tracks: int = key(2, 1, 4)


class IpdNet(VectorNetwork):
    """Full-band and narrow-band LSTMs with a convolutional head."""

    phases: Tensor  # The phase difference at endfire, shape (bins,).
    directions: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width = config.width // 2 * 2
        self.lstms = nn.ModuleList(
            Recurrent(nn.LSTM, inputs, width, both_ways=True) for inputs in (4, *[width + 4] * 3)
        )
        self.dropout = nn.Dropout(config.dropout)
        self.front, self.middle, self.last = (
            nn.Sequential(
                nn.ZeroPad2d((0, 0, 2, 0)), nn.Conv2d(inputs, outputs, 3, padding=(0, 1), bias=False)
            )
            for inputs, outputs in zip(
                (width + 4, config.channels, config.channels),
                (config.channels, config.channels, 2 * config.tracks),
            )
        )
        phases = 2 * math.pi * PairExtractor().frequencies_hz * config.spacing_m / SPEED_OF_SOUND
        self.register_buffer("phases", torch.tensor(phases).float(), persistent=False)
        self.register_buffer("directions", build_half_circle(), persistent=False)

    @override
    def encode(self, features: Tensor) -> list[Tensor]:
        """Return, per track, the real and then the imaginary part of the phase difference in each bin."""
        tf_features = compute_cartesian_maps(features).permute(0, 2, 3, 1)
        raw = tf_features
        for depth, lstm in enumerate(self.lstms):  # Alternates between frequency and time.
            tf_features = torch.cat(
                [self.dropout(apply_along_axis(lstm, tf_features, 2 - depth % 2)), raw], 3
            )
        maps = pool_frames(self.front(tf_features.permute(0, 3, 1, 2)).relu().transpose(1, 2), 2).transpose(
            1, 2
        )
        maps = self.middle(maps).relu().unflatten(2, (-1, 2)).mean(3)
        return [self.last(maps).float().tanh().transpose(1, 2).flatten(2)]

    @override
    def decode(self, encoded: Tensor) -> Tensor:
        with torch.autocast(encoded.device.type, enabled=False):
            correlations = (
                encoded.unflatten(2, (-1, 2 * BINS)) @ self._compute_templates(self.directions).T / BINS
            )
        best, index = correlations.max(3)
        return self.directions[index] * best.clamp(1e-3, 1.0)[..., None]

    @override
    def own_loss(self, encoded: Tensor, targets: Tensor) -> Tensor:
        """Return the permutation-invariant MSE. An inactive track's target is the mean over all azimuths."""
        silent = functional.pad(torch.special.bessel_j0(self.phases), (0, BINS))
        expected = torch.where(targets.any(3, keepdim=True), self._compute_templates(targets), silent)
        estimated = encoded.unflatten(2, (-1, 1, 2 * BINS))
        return compute_min_assignment_cost((estimated - expected[:, :, None]).square().mean(4))

    def _compute_templates(self, directions: Tensor) -> Tensor:
        phases = -directions[..., :1] * self.phases  # The first microphone, on -x, minus the second.
        return torch.cat([phases.cos(), phases.sin()], -1)
