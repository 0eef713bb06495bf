"""ResNet-Conformer (RC), after the winning design of the DCASE localisation challenges."""

from dataclasses import dataclass

from torch import nn

from auricle.errors import InputError
from auricle.nn.layers.conformer import RelativeAttention, build_conformer_block
from auricle.nn.layers.planes import Phase
from auricle.nn.layers.resnet import ResidualBlock
from auricle.nn.models.pair_network import PairNetwork, ResNet, check_sizes
from auricle.schema import key

_POOLING = 2, 4, 4, 1  # Along frequency, after each stage.


@dataclass(frozen=True)
class Config:
    """The hyperparameters of ResNet-Conformer."""

    phase: Phase = "relative"
    channels: tuple[int, ...] = key((32, 64, 128, 128), 1, 1024)  # Per stage of two residual blocks.
    bands: int = key(8, 1, 8)
    width: int = key(128, 8, 1024)
    units: int = key(7, 1, 32)
    ratio: float = key(4.0, 0.01, 16)
    heads: int = key(4, 1, 64)
    kernel: int = key(7, 1, 255)
    dropout: float = key(0.1, 0, 0.9)
    tracks: int = key(2, 1, 4)

    def __post_init__(self) -> None:
        check_sizes(5, self.bands, self.width, self.heads)
        if len(self.channels) != len(_POOLING):
            raise InputError(f"model.channels must have four entries, got {self.channels}")


class ResNetConformer(PairNetwork):
    """Eight residual blocks followed by Conformer blocks."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        width = config.width
        dropout = config.dropout
        self.front = ResNet(config.phase, config.channels[0], config.bands)
        for inputs, outputs, pooling in zip(
            (config.channels[0], *config.channels), config.channels, _POOLING
        ):
            stage = (
                ResidualBlock(inputs, outputs),
                ResidualBlock(outputs, outputs),
                nn.MaxPool2d((1, pooling)),
            )
            self.front.extend(stage)
        self.embed = nn.Linear(config.bands * config.channels[-1], width)
        mixers = (RelativeAttention(width, config.heads, dropout) for _ in range(config.units))
        self.units = nn.Sequential(
            *(build_conformer_block(mixer, width, config.ratio, config.kernel, dropout) for mixer in mixers)
        )
        self.head = nn.Linear(width, 3 * config.tracks)
