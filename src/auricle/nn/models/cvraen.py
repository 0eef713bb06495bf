"""CVRAEN: a complex network with an initial stage and a deep stage of residual blocks."""

from typing import override

from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.layers import complex
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_complex_convolution, build_levels


class Cvraen(SphereNetwork):
    """Two initial convolutions, followed by two complex residual blocks per level."""

    def __init__(self, config: Config) -> None:
        first = config.channels[0]
        initial = complex.Convolution(HARMONIC_COUNT, first, 1), build_complex_convolution(first, first)
        super().__init__(config, *initial, build_levels(first, config, _build_block_pair), is_complex=True)


def _build_block_pair(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(_ResidualBlock(inputs, outputs), _ResidualBlock(outputs, outputs))


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            complex.Convolution(inputs, outputs),
            complex.BatchNorm(outputs),
            complex.ReLU(),
            complex.Convolution(outputs, outputs),
            complex.BatchNorm(outputs),
        )
        self.shortcut = nn.Identity() if inputs == outputs else complex.Convolution(inputs, outputs, 1)

    @override
    def forward(self, maps: Tensor) -> Tensor:
        return (self.branch(maps) + self.shortcut(maps)).relu()
