"""Complex-valued layers on real tensors, whose axis 1 alternates real and imaginary parts.

Sizes count complex channels. ReLU, sigmoid and average pooling act on each part separately, so they are
PyTorch's own.
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

ReLU = nn.ReLU
Sigmoid = nn.Sigmoid
AvgPool = nn.AvgPool2d


class _Affine(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, *kernel: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            nn.init.kaiming_normal_(torch.empty(out_channels, 2 * in_channels, *kernel))
        )
        self.bias = nn.Parameter(torch.zeros(2 * out_channels))

    def build_real_weight(self) -> Tensor:
        """Return the real matrix, with twice as many rows, that computes the complex product."""
        real, imaginary = self.weight.unflatten(1, (-1, 2)).unbind(2)
        rows = torch.stack([real, -imaginary], 2), torch.stack([imaginary, real], 2)
        return torch.stack(rows, 1).flatten(2, 3).flatten(0, 1)


class Convolution(_Affine):
    """A size-preserving complex convolution over (batch, channels, time, frequency).

    Args:
        in_channels: Complex input channels.
        out_channels: Complex output channels.
        kernel: Size of the square kernel.
        shuffle: Whether to interleave the two halves of the output channels. This permutes the kernels, which
            are much smaller than the feature maps.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3, shuffle: bool = False) -> None:
        super().__init__(in_channels, out_channels, kernel, kernel)
        self.groups = 2 if shuffle else 1

    @override
    def forward(self, feature_maps: Tensor) -> Tensor:
        weight, bias = (
            tensor.unflatten(0, (self.groups, -1, 2)).transpose(0, 1).flatten(0, 2)
            for tensor in (self.build_real_weight(), self.bias)
        )
        return functional.conv2d(feature_maps, weight, bias, padding=self.weight.shape[-1] // 2)


class Linear(_Affine):
    """A complex linear layer from (batch, 2 in_channels) to (batch, 2 out_channels)."""

    @override
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.linear(vectors, self.build_real_weight(), self.bias)


class Dropout(nn.Dropout):
    """Drops the real and imaginary part of a value together."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        mask = functional.dropout(torch.ones_like(input[:, ::2]), self.p, self.training)
        return input * mask.repeat_interleave(2, dim=1)


class BatchNorm(nn.Module):
    """Whitens each channel's two parts jointly, then applies a learned 2 x 2 matrix and a complex shift."""

    running_mean: Tensor
    running_covariance: Tensor

    def __init__(self, channels: int, momentum: float = 0.1, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.momentum = momentum
        self.epsilon = epsilon
        identity = torch.eye(2).repeat(channels, 1, 1).flatten()
        self.scale = nn.Parameter(identity / 2**0.5)
        self.shift = nn.Parameter(torch.zeros(2 * channels))
        self.register_buffer("running_mean", torch.zeros(2 * channels))
        self.register_buffer("running_covariance", identity)

    @override
    def forward(self, feature_maps: Tensor) -> Tensor:
        with torch.autocast(feature_maps.device.type, enabled=False):
            parts = feature_maps.float().reshape(len(feature_maps), feature_maps.shape[1] // 2, 2, -1)
            mean = self.running_mean.view(-1, 2, 1)
            covariance = self.running_covariance.view(-1, 2, 2)
            if self.training:
                mean = parts.mean((0, 3))[..., None]
                covariance = ((parts - mean) @ (parts - mean).mT).mean(0) / parts.shape[3]
                self.running_mean.lerp_(mean.detach().flatten(), self.momentum)
                self.running_covariance.lerp_(covariance.detach().flatten(), self.momentum)
            matrix = self.scale.view(-1, 2, 2) @ self._compute_inverse_sqrt(covariance)
            return (matrix @ (parts - mean) + self.shift.view(-1, 2, 1)).reshape(feature_maps.shape)

    def _compute_inverse_sqrt(self, covariance: Tensor) -> Tensor:
        a, b, _, d = covariance.flatten(1).unbind(1)
        a = a + self.epsilon
        d = d + self.epsilon
        root = (a * d - b * b).clamp(min=self.epsilon**2).sqrt()
        entries = torch.stack([d + root, -b, -b, a + root], 1)
        return (entries / (root * (a + d + 2 * root).sqrt())[:, None]).view(-1, 2, 2)


def flatten_maps(feature_maps: Tensor) -> Tensor:
    """Flatten `feature_maps` to (batch, features), with real and imaginary parts still alternating."""
    return feature_maps.movedim(1, -1).flatten(1)
