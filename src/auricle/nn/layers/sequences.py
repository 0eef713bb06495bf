"""Small layers for sequences of shape (batch, time, width)."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional


class Residual(nn.Module):
    """Adds `weight` times the output of `branch` to the input."""

    def __init__(self, branch: nn.Module, weight: float = 1.0) -> None:
        super().__init__()
        self.branch = branch
        self.weight = weight

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        return torch.add(sequence, self.branch(sequence), alpha=self.weight)


class DynamicTanh(nn.Module):
    """DyT, a replacement for layer norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.tensor([0.5]))
        self.gamma = nn.Parameter(torch.ones(width))
        self.beta = nn.Parameter(torch.zeros(width))

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        return self.gamma * torch.tanh(self.alpha * sequence) + self.beta


class DepthwiseConvolution(nn.Conv1d):
    """A length-preserving convolution along time, with one kernel per channel."""

    def __init__(self, width: int, kernel: int, causal: bool, bias: bool) -> None:
        super().__init__(width, width, kernel, groups=width, bias=bias)
        self._time_padding = (kernel - 1, 0) if causal else (kernel // 2, (kernel - 1) // 2)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        # Treat it as a channels-last image with one row, which matches the sequence's memory layout.
        image = functional.pad(sequence, (0, 0, *self._time_padding))[:, None].permute(0, 3, 1, 2)
        kernels = self.weight.flatten(1)[:, None, None]  # Gives the gradient the strides that DDP expects.
        return functional.conv2d(image, kernels, self.bias, groups=self.groups)[:, :, 0].mT


def apply_along_axis(layer: nn.Module, tf_features: Tensor, axis: int) -> Tensor:
    """Apply a sequence `layer` to `tf_features` (batch, steps, bins, width) along `axis`, 1 or 2."""
    rows = tf_features.transpose(axis, 2)
    return layer(rows.flatten(0, 1)).unflatten(0, rows.shape[:2]).transpose(axis, 2)


def pool_sequence(sequence: Tensor, span_count: int, span_length: float) -> Tensor:
    """Average `sequence` over `span_count` consecutive spans of `span_length` steps (may be fractional)."""
    steps = torch.arange(sequence.shape[1], device=sequence.device)
    starts = torch.arange(span_count, device=sequence.device)[:, None] * span_length
    overlap = (torch.minimum(steps + 1, starts + span_length) - torch.maximum(steps, starts)).clamp(min=0)
    return (overlap / span_length) @ sequence
