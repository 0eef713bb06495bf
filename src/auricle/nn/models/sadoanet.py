"""SADOAnet: a real network behind a sparse augmentation layer, with the harmonics as its sensors."""

from typing import override

import torch
from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT, ORDER
from auricle.geometry.directions import build_fibonacci_sphere
from auricle.geometry.harmonics import compute_n3d
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_levels, build_real_convolution

_EMBEDDING_SIZE = 32  # Also the number of beams.
_MAX_DROPPED_FRACTION = 0.3


class SadoaNet(SphereNetwork):
    """The sparse augmentation layer followed by real convolutions."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            _Sparse(),
            build_levels(3 * _EMBEDDING_SIZE, config, build_real_convolution),
            is_complex=False,
        )


class _Sparse(nn.Module):
    """Outputs an embedding, beam magnitudes and the mask's beam pattern. Training drops random sensors."""

    steering: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Linear(2 * HARMONIC_COUNT, _EMBEDDING_SIZE)
        self.register_buffer(
            "steering",
            torch.tensor(compute_n3d(ORDER, build_fibonacci_sphere(_EMBEDDING_SIZE))).float(),
            persistent=False,
        )

    @override
    def forward(self, maps: Tensor) -> Tensor:
        mask = torch.ones_like(maps[:, ::2, 0, 0])
        if self.training:
            dropped = torch.randint_like(mask[:, :1], int(_MAX_DROPPED_FRACTION * HARMONIC_COUNT) + 1)
            mask = (torch.rand_like(mask).argsort(1) >= dropped).float()
        weights = (mask * HARMONIC_COUNT / mask.sum(1, keepdim=True))[:, None, None]
        points = maps.permute(0, 2, 3, 1) * weights.repeat_interleave(2, 3)
        beams = (
            (points[..., ::2] @ self.steering).square() + (points[..., 1::2] @ self.steering).square()
        ).sqrt()
        pattern = (weights @ self.steering).abs().expand_as(beams)
        feature_maps = [
            self.embedding(points).relu(),
            beams / HARMONIC_COUNT**0.5,
            pattern / HARMONIC_COUNT**0.5,
        ]
        return torch.cat(feature_maps, 3).permute(0, 3, 1, 2)
