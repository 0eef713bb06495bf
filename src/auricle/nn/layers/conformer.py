"""The branches of a Conformer block. Each starts with a layer norm and preserves (batch, time, width)."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.nn.layers.sequences import DepthwiseConvolution, Residual


class FeedForward(nn.Sequential):
    """A feed-forward module whose inner width is `ratio` times `width`."""

    def __init__(self, width: int, ratio: float, dropout: float) -> None:
        inner = max(round(ratio * width), 1)
        super().__init__(
            nn.LayerNorm(width),
            nn.Linear(width, inner),
            nn.SiLU(),
            nn.Dropout(dropout),
            nn.Linear(inner, width),
            nn.Dropout(dropout),
        )


class RelativeAttention(nn.Module):
    """Multi-head self-attention with Transformer-XL's relative positions."""

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.position = nn.Linear(width, width, bias=False)
        self.content_bias, self.position_bias = (nn.Parameter(torch.zeros(width)) for _ in range(2))
        self.merge = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        batch, time, width = sequence.shape
        query, key, value = self.project(self.norm(sequence)).chunk(3, dim=-1)
        lags = torch.arange(2 * time - 1, device=sequence.device) - (time - 1)
        angles = lags[:, None] * 1e4 ** (-torch.arange(0, width, 2, device=sequence.device) / width)
        positions = self.position(torch.cat([angles.sin(), angles.cos()], dim=-1))[None]
        by_lag = self._split_heads(query + self.position_bias) @ self._split_heads(positions).mT
        steps = torch.arange(time, device=sequence.device)
        lag_of_pair = (steps[:, None] - steps + time - 1).expand(batch, self.heads, time, time)
        scores = self._split_heads(query + self.content_bias) @ self._split_heads(key).mT + by_lag.gather(
            3, lag_of_pair
        )
        attended = torch.softmax(scores * (self.heads / width) ** 0.5, dim=-1) @ self._split_heads(value)
        return self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))

    def _split_heads(self, sequence: Tensor) -> Tensor:
        return sequence.unflatten(2, (self.heads, -1)).transpose(1, 2)


class ConvolutionModule(nn.Module):
    """The convolution module. With `shift`, a time shift triples the receptive field of the same kernel."""

    def __init__(self, width: int, kernel: int, shift: bool, dropout: float) -> None:
        super().__init__()
        self.max_shift = kernel if shift else 0
        self.gate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        self.convolution = DepthwiseConvolution(width, kernel, causal=False, bias=False)
        self.norm = nn.BatchNorm1d(width)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.Dropout(dropout))

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        gated = self.gate(sequence)
        convolved = self.convolution(apply_time_shift(gated, self.max_shift) if self.max_shift else gated)
        return self.mix(self.norm(convolved.flatten(0, 1)).view_as(sequence))


def build_conformer_block(
    mixer: nn.Module, width: int, ratio: float, kernel: int, dropout: float
) -> nn.Module:
    """Build a Conformer block with `mixer` in the position of self-attention."""
    return nn.Sequential(
        Residual(FeedForward(width, ratio, dropout), 0.5),
        Residual(mixer),
        Residual(ConvolutionModule(width, kernel, False, dropout)),
        Residual(FeedForward(width, ratio, dropout), 0.5),
        nn.LayerNorm(width),
    )


def apply_time_shift(sequence: Tensor, max_shift: int) -> Tensor:
    """Delay four eighths of the channels by +-`max_shift` and +-(`max_shift` // 2) steps, respectively."""
    _, time, width = sequence.shape
    unshifted, *groups = functional.pad(sequence, (0, 0, max_shift, max_shift)).split(
        [width - width // 8 * 4, *[width // 8] * 4], dim=2
    )
    delays = (0, max_shift, -max_shift, max_shift // 2, -(max_shift // 2))
    return torch.cat(
        [part.narrow(1, max_shift - delay, time) for part, delay in zip([unshifted, *groups], delays)], dim=2
    )
