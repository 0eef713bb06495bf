"""MF-AMnet (Applied Sciences 14(11):4488, 2024): static talkers from 0.5 s of spherical harmonics."""

from dataclasses import dataclass
from functools import partial
from typing import override

import torch
from torch import Tensor, nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.layers import complex
from auricle.nn.models import sphere_network
from auricle.nn.models.sphere_network import SphereNetwork, build_complex_convolution, build_levels


@dataclass(frozen=True)
class Config(sphere_network.Config):
    """The hyperparameters of MF-AMnet, including its ablations."""

    attention_mask: bool = True
    multi_scale: bool = True
    channel_attention: bool = True
    residual: bool = True


class MfAmnet(SphereNetwork):
    """An attention mask followed by multi-scale complex convolution (MCP) blocks."""

    def __init__(self, config: Config) -> None:
        mask = _AttentionMask(HARMONIC_COUNT) if config.attention_mask else nn.Identity()
        super().__init__(
            config, mask, build_levels(HARMONIC_COUNT, config, partial(_McpBlock, config)), is_complex=True
        )


class _AttentionMask(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = build_complex_convolution(channels, channels)
        self.second = build_complex_convolution(channels, channels)
        self.last = complex.Convolution(channels, channels)
        nn.init.zeros_(self.last.weight)  # A random initial mask would corrupt the harmonics.

    @override
    def forward(self, maps: Tensor) -> Tensor:
        first = self.first(maps)
        mask = self.last(first + self.second(first)).sigmoid()
        return maps.to(mask.dtype) * mask


class _MultiScaleFusion(nn.Module):
    """Half of the channels have a 3 x 3 receptive field, a quarter 5 x 5 and a quarter 7 x 7."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        quarter = outputs // 4
        self.first = build_complex_convolution(inputs, outputs, shuffle=True)
        self.further = nn.ModuleList(
            [build_complex_convolution(half, half, shuffle=True), build_complex_convolution(quarter, quarter)]
        )

    @override
    def forward(self, maps: Tensor) -> Tensor:
        scales = [self.first(maps)]
        for convolution in self.further:
            retained, forwarded = scales.pop().chunk(2, dim=1)
            scales += [retained, convolution(forwarded)]
        return torch.cat(scales, dim=1)


class _ChannelAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        squeeze = complex.Linear(channels, channels // 4)
        restore = complex.Linear(channels // 4, channels)
        self.weights = nn.Sequential(squeeze, complex.ReLU(), restore, complex.Sigmoid())

    @override
    def forward(self, maps: Tensor) -> Tensor:
        return maps * self.weights(maps.mean((2, 3)))[..., None, None]


class _McpBlock(nn.Module):
    """The MCP block without its pooling, which `build_levels` adds."""

    def __init__(self, config: Config, inputs: int, outputs: int) -> None:
        super().__init__()
        self.fusion = (_MultiScaleFusion if config.multi_scale else build_complex_convolution)(
            inputs, outputs
        )
        self.attention = _ChannelAttention(outputs) if config.channel_attention else nn.Identity()
        self.bypass = build_complex_convolution(inputs, outputs, 1) if config.residual else None

    @override
    def forward(self, maps: Tensor) -> Tensor:
        fused = self.attention(self.fusion(maps))
        return fused + self.bypass(maps) if self.bypass else fused
