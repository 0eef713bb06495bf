"""Layers for feature maps of shape (batch, channels, time, frequency)."""

from typing import override

import torch
from torch import Tensor, nn


def build_conv_norm(in_channels: int, out_channels: int, kernel: int, causal: bool = False) -> nn.Sequential:
    """Build a size-preserving convolution with batch norm. With `causal`, time is padded on the left only."""
    causal_padding = [nn.ZeroPad2d((0, 0, kernel - 1, 0))] if causal else []
    padding = 0 if causal else kernel // 2, kernel // 2
    convolution = nn.Conv2d(in_channels, out_channels, kernel, padding=padding, bias=False)
    return nn.Sequential(*causal_padding, convolution, nn.BatchNorm2d(out_channels))


class ResidualBlock(nn.Module):
    """ResNet's basic block: two 3 x 3 convolutions and a shortcut."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.first = build_conv_norm(in_channels, out_channels, 3)
        self.second = build_conv_norm(out_channels, out_channels, 3)
        self.shortcut = (
            nn.Identity() if in_channels == out_channels else build_conv_norm(in_channels, out_channels, 1)
        )

    @override
    def forward(self, feature_maps: Tensor) -> Tensor:
        return self.second(self.first(feature_maps).relu_()).add_(self.shortcut(feature_maps)).relu_()


class StripAttention(nn.Module):
    """One branch of the FA block, which gates each channel at each position along time or frequency."""

    def __init__(self, channels: int, along_time: bool) -> None:
        super().__init__()
        self._pooled_axis = 3 if along_time else 2
        self.first, self.second = (
            nn.Conv2d(channels, channels, (size, 1) if along_time else (1, size), padding="same")
            for size in (5, 3)
        )

    @override
    def forward(self, feature_maps: Tensor) -> Tensor:
        strip = feature_maps.mean(self._pooled_axis, keepdim=True)
        return feature_maps * torch.sigmoid(self.second(self.first(strip).relu_()))
