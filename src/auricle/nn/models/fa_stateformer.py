"""FA-Stateformer (You, Huang and Lin, arXiv 2510.25193): moving talkers from two microphones."""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from auricle.nn.layers.conformer import ConvolutionModule, FeedForward, RelativeAttention
from auricle.nn.layers.mamba import BiMambaPlus
from auricle.nn.layers.planes import Phase
from auricle.nn.layers.resnet import ResidualBlock, StripAttention
from auricle.nn.layers.sequences import DynamicTanh, Residual
from auricle.nn.models.pair_network import BINS, PairNetwork, ResNet, check_sizes
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    """The hyperparameters of FA-Stateformer, including its ablations."""

    phase: Phase = "relative"
    channels: tuple[int, ...] = key((32, 64, 128, 128), 1, 1024)  # Per ResNet block.
    time_attention: bool = True
    frequency_attention: bool = True
    bands: int = key(16, 1, BINS)  # Frequency bands after the ResNet; 1 averages them all.
    rate: int = key(1, 1, 8)  # Steps of the sequence model per frame.
    width: int = key(112, 8, 1024)
    units: int = key(2, 1, 32)
    unit: Literal["stateformer", "seconformer", "conformer"] = "stateformer"
    first_ratio: float = key(2.0, 0.01, 16)  # Inner width of each feed-forward, relative to `width`.
    middle_ratio: float = key(0.25, 0.01, 16)
    last_ratio: float = key(2.0, 0.01, 16)
    heads: int = key(4, 1, 64)
    kernel: int = key(15, 1, 255)
    shift: bool = True
    literal_mamba: bool = False  # Mamba+ without a layer norm and a learned skip factor.
    dropout: float = key(0.1, 0, 0.9)
    tracks: int = key(2, 1, 4)

    def __post_init__(self) -> None:
        check_sizes(len(self.channels), self.bands, self.width, self.heads)


class FaStateformer(PairNetwork):
    """A ResNet with time and frequency attention, followed by Stateformer units."""

    growable = "front.", "embed.weight"

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.rate = config.rate
        self.front = _build_fa_resnet(config)
        features = config.bands * config.channels[-1]
        self.embed = nn.Linear(features, config.width) if features != config.width else nn.Identity()
        self.units = nn.Sequential(*(_build_unit(config) for _ in range(config.units)))
        self.head = nn.Linear(config.width, 3 * config.tracks)


def _build_fa_resnet(config: Config) -> ResNet:
    layers = ResNet(config.phase, config.channels[0], config.bands)
    for inputs, outputs in zip((config.channels[0], *config.channels), config.channels):
        layers.append(ResidualBlock(inputs, outputs))
        for along_time, is_enabled in ((True, config.time_attention), (False, config.frequency_attention)):
            layers.append(StripAttention(outputs, along_time) if is_enabled else nn.Identity())
        layers.append(nn.AvgPool2d((1, 2)))
    return layers


def _build_unit(config: Config) -> nn.Sequential:
    """Build one unit, by Equations 11 to 17."""
    width = config.width
    dropout = config.dropout

    def build_feed_forward(ratio: float) -> nn.Module:
        return Residual(FeedForward(width, ratio, dropout), 0.5)

    def build_attention_and_convolution() -> list[nn.Module]:
        return [
            Residual(RelativeAttention(width, config.heads, dropout)),
            Residual(ConvolutionModule(width, config.kernel, config.shift, dropout)),
        ]

    layers = [build_feed_forward(config.first_ratio)]
    if config.unit == "stateformer":
        layers += [
            Residual(BiMambaPlus(width, config.literal_mamba)),
            DynamicTanh(width),
            build_feed_forward(config.middle_ratio),
        ]
    elif config.unit == "seconformer":
        layers += [*build_attention_and_convolution(), build_feed_forward(config.middle_ratio)]
    return nn.Sequential(
        *layers,
        *build_attention_and_convolution(),
        build_feed_forward(config.last_ratio),
        nn.LayerNorm(width),
    )
