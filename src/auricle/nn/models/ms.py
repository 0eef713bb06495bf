"""MS: one real stream for the real parts of the harmonics, and one for the imaginary parts."""

from typing import override

import torch
from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_levels, build_real_convolution


class MultiStream(SphereNetwork):
    """Two real convolutional streams, concatenated before the dense layers."""

    def __init__(self, config: Config) -> None:
        super().__init__(config, _Streams(config), is_complex=False, streams=2)


class _Streams(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.real, self.imaginary = (
            build_levels(HARMONIC_COUNT, config, build_real_convolution) for _ in range(2)
        )

    @override
    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([self.real(maps[:, ::2]), self.imaginary(maps[:, 1::2])], 1)
