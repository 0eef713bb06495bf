"""SHPM-R: a real network on the magnitudes and phases of the harmonics."""

from typing import override

import torch
from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_levels, build_real_convolution


class ShpmR(SphereNetwork):
    """Conversion to magnitude and phase, followed by one real convolution per level."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            _Polar(),
            build_levels(2 * HARMONIC_COUNT, config, build_real_convolution),
            is_complex=False,
        )


class _Polar(nn.Module):
    @override
    def forward(self, maps: Tensor) -> Tensor:
        real = maps[:, ::2]
        imaginary = maps[:, 1::2]
        magnitude = (real.square() + imaginary.square()).sqrt()
        return torch.cat([magnitude, torch.atan2(imaginary, torch.where(magnitude > 0, real, 1))], 1)
