"""SDL: a real network on the half of the bins with the strongest order-0 harmonic."""

from typing import override

from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_levels, build_real_convolution


class Sdl(SphereNetwork):
    """Bin selection followed by real convolutions."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            _Selection(),
            build_levels(2 * HARMONIC_COUNT, config, build_real_convolution),
            is_complex=False,
        )


class _Selection(nn.Module):
    @override
    def forward(self, maps: Tensor) -> Tensor:
        power = maps[:, :2].square().sum(1).flatten(1)
        threshold = power.topk(power.shape[1] // 2).values[:, -1:]
        return maps * (power >= threshold).unflatten(1, (1, *maps.shape[2:]))
