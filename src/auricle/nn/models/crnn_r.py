"""CRNN-R: a causal convolutional and recurrent network that regresses directions."""

from dataclasses import dataclass
from typing import override

from torch import Tensor, nn

from auricle.nn.layers.planes import Phase, polar_planes
from auricle.nn.layers.recurrent import Recurrent
from auricle.nn.layers.resnet import build_conv_norm
from auricle.nn.models.pair_network import BINS, PairNetwork, pool_bands
from auricle.schema import key

_POOLING = 4, 2, 2, 2, 2  # Along frequency, after each block.
_BANDS = BINS // 64


@dataclass(frozen=True)
class Config:
    """The hyperparameters of CRNN-R."""

    phase: Phase = "relative"
    channels: int = key(64, 1, 1024)
    width: int = key(256, 1, 4096)
    tracks: int = key(2, 1, 4)


class CrnnR(PairNetwork):
    """Ten causal convolutions followed by a GRU."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.front = _Front(config)
        self.embed = nn.Identity()
        self.units = Recurrent(nn.GRU, _BANDS * config.channels, config.width)
        self.head = nn.Linear(config.width, 3 * config.tracks)


class _Front(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.phase = config.phase
        self.blocks = nn.Sequential()
        size = config.channels
        for depth, pooling in enumerate(_POOLING):
            for inputs in (size if depth else 4, size):
                self.blocks.extend([build_conv_norm(inputs, size, 3, causal=True), nn.ReLU(inplace=True)])
            self.blocks.append(nn.MaxPool2d((1, pooling)))

    @override
    def forward(self, spectra: Tensor) -> Tensor:
        return pool_bands(self.blocks(polar_planes(spectra, self.phase)), _BANDS)
