"""ConBiMamba: a Conformer with a bidirectional Mamba instead of self-attention."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from auricle.nn.layers.conformer import build_conformer_block
from auricle.nn.layers.mamba import Mamba
from auricle.nn.layers.planes import Phase
from auricle.nn.layers.resnet import ResidualBlock
from auricle.nn.models.pair_network import PairNetwork, ResNet, check_sizes
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    """The hyperparameters of ConBiMamba."""

    phase: Phase = "relative"
    channels: tuple[int, ...] = key((32, 64, 128, 128), 1, 1024)
    bands: int = key(4, 1, 128)
    width: int = key(128, 8, 1024)
    units: int = key(4, 1, 32)
    ratio: float = key(2.0, 0.01, 16)
    kernel: int = key(31, 1, 255)
    dropout: float = key(0.1, 0, 0.9)
    tracks: int = key(2, 1, 4)

    def __post_init__(self) -> None:
        check_sizes(len(self.channels), self.bands)


class ConBiMamba(PairNetwork):
    """A ResNet front end followed by Conformer blocks with Mamba mixers."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.front = ResNet(config.phase, config.channels[0], config.bands)
        for inputs, outputs in zip((config.channels[0], *config.channels), config.channels):
            self.front.extend([ResidualBlock(inputs, outputs), nn.AvgPool2d((1, 2))])
        self.embed = nn.Linear(config.bands * config.channels[-1], width)
        mixers = (_ExternalBiMamba(width) for _ in range(config.units))
        self.units = nn.Sequential(
            *(
                build_conformer_block(mixer, width, config.ratio, config.kernel, config.dropout)
                for mixer in mixers
            )
        )
        self.head = nn.Linear(width, 3 * config.tracks)


class _ExternalBiMamba(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.onward = Mamba(width, forget_gate=False)
        self.backward = Mamba(width, forget_gate=False)
        self.merge = nn.Linear(2 * width, width)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        return self.merge(torch.cat([self.onward(sequence), self.backward(sequence.flip(1)).flip(1)], 2))
