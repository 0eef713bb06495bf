"""The base class of the spherical-array networks, whose input is (batch, steps, bins, harmonics, 2)."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import override

from torch import Tensor, nn

from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.errors import InputError
from auricle.features.base import count_steps
from auricle.features.harmonic import HarmonicExtractor
from auricle.nn.layers import complex
from auricle.nn.layers.planes import HarmonicScaling, compute_harmonic_maps
from auricle.nn.network import VectorNetwork
from auricle.schema import key

WINDOW_FRAMES = 5
_DEPARTURE_SCALE = 0.05


@dataclass(frozen=True)
class Config(HarmonicScaling):
    """The hyperparameters that all spherical-array networks share."""

    channels: tuple[int, ...] = key((32, 64, 128), 4, 1024)  # Per level. Each level halves both axes.
    width: int = key(128, 1, 4096)
    tracks: int = key(2, 1, 4)

    def __post_init__(self) -> None:
        if not 1 <= len(self.channels) <= 5 or any(count % 4 for count in self.channels):
            raise InputError(f"model.channels must be one to five multiples of 4, got {self.channels}")


class SphereNetwork(VectorNetwork):
    """Convolutional layers followed by two dense layers, with one output per clip.

    Args:
        config: The hyperparameters.
        *layers: Applied to the complex harmonic maps.
        is_complex: Whether the output of `layers` is complex.
        streams: Output channels of `layers`, as a multiple of `config.channels[-1]`.
    """

    def __init__(self, config: Config, *layers: nn.Module, is_complex: bool, streams: int = 1) -> None:
        super().__init__()
        self.config = config
        self.front = _Front(config, layers)
        pooling_count = len(config.channels)
        channels = streams * config.channels[-1]
        position_count = (count_steps(WINDOW_FRAMES * FRAME_SAMPLES) >> pooling_count) * (
            len(HarmonicExtractor.bins) >> pooling_count
        )
        linear = complex.Linear if is_complex else nn.Linear
        # One dense layer, parameterized as a shared term plus per-position deviations, which trains faster.
        self.shared = linear(channels, config.width)
        self.departures = linear(position_count * channels, config.width)
        # If complex, this computes the real part.
        self.head = nn.Linear((1 + is_complex) * config.width, 3 * config.tracks)

    @override
    def encode(self, features: Tensor) -> list[Tensor]:
        maps = self.front(features)
        mean = maps.mean((2, 3))
        dense = self.shared(mean) + _DEPARTURE_SCALE * self.departures(complex.flatten_maps(maps))
        return [mean[:, None], dense.relu()[:, None]]


class _Front(nn.Module):
    def __init__(self, config: Config, layers: tuple[nn.Module, ...]) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(*layers)

    @override
    def forward(self, harmonics: Tensor) -> Tensor:
        return self.layers(compute_harmonic_maps(harmonics, self.config))


def build_levels(
    in_channels: int, config: Config, build_layer: Callable[[int, int], nn.Module]
) -> nn.Sequential:
    """Build one `build_layer(inputs, outputs)` with 2 x 2 pooling for each of `config.channels`."""
    sizes = pairwise((in_channels, *config.channels))
    return nn.Sequential(*(nn.Sequential(build_layer(*size), complex.AvgPool(2)) for size in sizes))


def build_real_convolution(inputs: int, outputs: int) -> nn.Module:
    """Build a real 3 x 3 convolution with ReLU, from `inputs` to `outputs` channels."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True))


def build_complex_convolution(inputs: int, outputs: int, kernel: int = 3, shuffle: bool = False) -> nn.Module:
    """Build a complex convolution with ReLU; see `complex.Convolution`."""
    return nn.Sequential(complex.Convolution(inputs, outputs, kernel, shuffle), complex.ReLU(inplace=True))
