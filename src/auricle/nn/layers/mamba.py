"""Mamba blocks over sequences of shape (batch, time, width)."""

import math
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.nn.layers.scan import selective_scan
from auricle.nn.layers.sequences import DepthwiseConvolution


class Mamba(nn.Module):
    """A causal selective state-space block.

    Args:
        width: Features per step.
        forget_gate: Selects Mamba+, which passes the input through where the gate suppresses the state.
        expansion: Ratio of the inner width to `width`.
        states: State size per channel.
        kernel: Length of the depthwise convolution.
        learns_skip: Whether the input's path around the scan has a learned factor, or the factor 1.
    """

    def __init__(
        self,
        width: int,
        forget_gate: bool,
        expansion: int = 2,
        states: int = 16,
        kernel: int = 4,
        learns_skip: bool = True,
    ) -> None:
        super().__init__()
        inner = expansion * width
        rank = math.ceil(width / 16)
        self.forget_gate = forget_gate
        self.split_sizes = [rank, states, states]
        self.widen = nn.Linear(width, 2 * inner, bias=False)
        self.convolution = DepthwiseConvolution(inner, kernel, causal=True, bias=True)
        self.select = nn.Linear(inner, sum(self.split_sizes), bias=False)
        self.step = nn.Linear(rank, inner)
        self.log_rates = nn.Parameter(torch.arange(1.0, states + 1).log().repeat_interleave(inner))
        self.skip = nn.Parameter(torch.ones(inner)) if learns_skip else 1.0
        self.narrow = nn.Linear(inner, width, bias=False)
        with torch.no_grad():
            steps = torch.empty(inner).uniform_(math.log(0.001), math.log(0.1)).exp()
            self.step.bias.copy_(steps.expm1().log())

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        x, gate = self.widen(sequence).chunk(2, dim=-1)
        x = functional.silu(self.convolution(x))
        low_rank, input_matrix, output_matrix = self.select(x).split(self.split_sizes, dim=-1)
        step = functional.softplus(self.step(low_rank).float())
        y = selective_scan(
            step, step * x, -self.log_rates.exp().view(self.split_sizes[1], -1), input_matrix, output_matrix
        )
        if self.forget_gate:
            return self.narrow(y * functional.silu(gate) + self.skip * x * torch.sigmoid(-gate))
        return self.narrow((y + self.skip * x) * functional.silu(gate))


class BiMambaPlus(nn.Module):
    """The sum of a forward and a time-reversed Mamba+.

    Args:
        width: Features per step.
        is_literal: Whether to omit the layer norm and the skip factor, which Algorithm 1 of the paper lacks.
    """

    def __init__(self, width: int, is_literal: bool) -> None:
        super().__init__()
        self.norm = nn.Identity() if is_literal else nn.LayerNorm(width)
        self.onward = Mamba(width, forget_gate=True, learns_skip=not is_literal)
        self.backward = Mamba(width, forget_gate=True, learns_skip=not is_literal)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        sequence = self.norm(sequence)
        return self.onward(sequence) + self.backward(sequence.flip(1)).flip(1)
