"""Pinna's layers.

Patches have shape (batch, channels, steps, bands), and maps (batch x frames, channels, points).
"""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.features.bands import BAND_COUNT
from auricle.nn.layers.streaming import StreamState
from auricle.nn.models.pinna.votes import PatchEvidence, group_by_frame

_MAX_DECAY = 0.97  # Per frame.
_CONTEXT_STRIDE = 4  # Half-resolution steps per frame, and bands per group.
_CONTEXT_GROUPS = BAND_COUNT // 2 // _CONTEXT_STRIDE


class Pointwise(nn.Linear):
    """A linear layer over axis 1 of (rows, channels, columns).

    Args:
        input_count: Input channels.
        output_count: Output channels.
        initial_gain: Scales the initial weights. If it is given, the initial bias is zero.
    """

    def __init__(self, input_count: int, output_count: int, initial_gain: float | None = None) -> None:
        super().__init__(input_count, output_count)
        if initial_gain is not None:
            self.weight.data.mul_(initial_gain)
            nn.init.zeros_(self.bias)

    @override
    def forward(self, input: Tensor) -> Tensor:
        return functional.conv1d(input, self.weight[:, :, None], self.bias)


class ChannelNorm(nn.LayerNorm):
    """Layer normalization over axis 1 of (rows, channels, columns)."""

    @override
    def forward(self, input: Tensor) -> Tensor:
        centered = input.float() - input.float().mean(1, keepdim=True)
        normalized = centered * ((centered * centered).mean(1, keepdim=True) + self.eps).rsqrt()
        return (normalized * self.weight[:, None] + self.bias[:, None]).to(input.dtype)


class CausalConv(nn.Conv2d):
    """A convolution over three bands, at the current step and at the one `lag` steps earlier."""

    def __init__(self, input_count: int, output_count: int, lag: int = 1) -> None:
        spread = min(lag, 2)
        super().__init__(input_count, output_count, (2, 3), padding=(0, spread), dilation=(lag, spread))
        self.lag = lag

    @override
    def forward(self, patches: Tensor, state: StreamState) -> Tensor:  # type: ignore[override]
        return super().forward(state.prepend_history(patches, self.lag))


class ContextBlock(nn.Module):
    """A recurrent, full-band path at the frame rate, on half-resolution patches of `mid_channels`."""

    def __init__(self, mid_channels: int, channels: int) -> None:
        super().__init__()
        self.down = nn.Conv2d(mid_channels, channels, _CONTEXT_STRIDE, _CONTEXT_STRIDE)
        self.norm = nn.LayerNorm(channels)
        self.recurrent = nn.Linear(channels, 2 * channels)
        self.full_band = nn.Linear(_CONTEXT_GROUPS * channels, channels)
        self.hidden = nn.Linear(3 * channels, channels)
        self.up = nn.Linear(channels, _CONTEXT_STRIDE * mid_channels)
        self.up.weight.data.mul_(0.3)
        _initialize_gates(self.recurrent.bias[:channels])

    @override
    def forward(self, mid: Tensor, state: StreamState) -> tuple[Tensor, Tensor]:
        """Return the updated `mid`, and a summary of shape (batch x frames, channels)."""
        batch_size, mid_channels, _, band_count = mid.shape
        tokens = self.norm(self.down(mid.relu()).permute(0, 2, 3, 1).flatten(0, 1))
        memory = state.continue_scan(*_apply_gate(*self.recurrent(tokens).chunk(2, 2)))
        summary = self.full_band((tokens + memory).flatten(1)).relu()
        joined = torch.cat([tokens, memory, summary[:, None].expand_as(tokens)], 2)
        update = self.up(self.hidden(joined).relu()).reshape(batch_size, -1, 1, band_count, mid_channels)
        frames = mid.unflatten(2, (-1, _CONTEXT_STRIDE)) + update.permute(0, 4, 1, 2, 3).to(mid.dtype)
        return frames.flatten(2, 3), summary


class MaskedPooling(nn.Module):
    """Merges the half-resolution path into the patches, and sums the pseudospectra under learned masks."""

    def __init__(self, fine_channels: int, mid_channels: int, mask_count: int, map_channels: int) -> None:
        super().__init__()
        self.up = nn.Conv2d(mid_channels, 4 * fine_channels, 1)
        self.refine = CausalConv(fine_channels, fine_channels)
        self.masks = nn.Conv2d(fine_channels, 2 * mask_count, 1)
        self.sums = Pointwise(4 * mask_count, map_channels)
        self.totals = Pointwise(2 * mask_count, map_channels)

    @override
    def forward(
        self, fine: Tensor, mid: Tensor, evidence: PatchEvidence, state: StreamState
    ) -> tuple[Tensor, Tensor]:
        """Return the updated `fine`, and the maps."""
        # The stored order of the outputs is (row, column, channel), and `pixel_shuffle` takes the reverse.
        weight, bias = (
            parameter.unflatten(0, (4, -1)).transpose(0, 1).flatten(0, 1)
            for parameter in self.up.parameters()
        )
        fine = fine + functional.pixel_shuffle(functional.conv2d(mid.relu(), weight, bias), 2)
        fine = fine + self.refine(fine.relu(), state)
        masks = functional.conv2d(
            fine.relu(), self.masks.weight, self.masks.get_parameter("bias") - 2
        ).sigmoid()
        scaled_sums, log_totals = pool_pseudospectra(masks, evidence)
        return fine, self.sums(scaled_sums) + self.totals(log_totals)


def pool_pseudospectra(masks: Tensor, evidence: PatchEvidence) -> tuple[Tensor, Tensor]:
    """Sum each frame's pseudospectra under `masks`, shape (batch, 2 x masks, steps, bands).

    Returns:
        The sums in two normalizations, shape (batch x frames, 4 x masks, points), and the logarithms of the
        masks' totals, shape (batch x frames, 2 x masks, 1).
    """
    masks = group_by_frame(masks) * evidence.valid_mask
    groups = zip(masks.chunk(2, 1), evidence.pseudospectra)
    sums = torch.cat([mask_group @ pseudospectrum for mask_group, pseudospectrum in groups], 1).float()
    sums = sums - sums.mean(2, keepdim=True)
    totals = masks.float().sum(2, keepdim=True) + 0.2
    return torch.cat([sums * (6 / totals), sums * (2 / totals.sqrt())], 1), totals.log() * 0.5 - 1


class MapBlock(nn.Module):
    """Mixes over neighboring points, over the whole map and over time, and applies a pointwise MLP.

    Args:
        channels: Of the maps.
        operator_channels: Channels for each of the mesh's four operators.
        bidirectional: Whether a second recurrence runs against time.
    """

    def __init__(self, channels: int, operator_channels: tuple[int, ...], bidirectional: bool) -> None:
        super().__init__()
        self.bidirectional = bidirectional
        state_widths = [channels // 2] * (1 + bidirectional)
        self._split_sizes = [*operator_channels, channels // 8, *state_widths, *state_widths]
        self.norm = ChannelNorm(channels)
        self.project = Pointwise(channels, sum(self._split_sizes))
        self.hidden = Pointwise(channels + sum(self._split_sizes) - sum(state_widths), 2 * channels)
        self.output = Pointwise(2 * channels, channels, initial_gain=0.5)
        for gates in self.project.bias.split(self._split_sizes)[5::2]:
            _initialize_gates(gates)

    @override
    def forward(
        self,
        maps: Tensor,
        operators: tuple[Tensor, ...],
        state: StreamState,
        noncausal_mask: Tensor | None = None,
        commit_count: Tensor | None = None,
    ) -> Tensor:
        """See `MapNetwork.decode` for the arguments."""
        normalized = self.norm(maps)
        parts = self.project(normalized).split(self._split_sizes, 1)
        mixed = [normalized, parts[4].amax(2, keepdim=True).expand_as(parts[4])]
        mixed += [values @ operator for values, operator in zip(parts, operators)]
        mixed.append(state.continue_scan(*_apply_gate(parts[5], parts[6]), commit_count))
        if self.bidirectional:
            mixed.append(state.scan_backward(*_apply_gate(parts[7], parts[8]), noncausal_mask))
        return maps + self.output(self.hidden(torch.cat(mixed, 1)).relu())


def _apply_gate(gate: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the decay and the inputs of a `linear_scan` that averages `values` over time."""
    decay = _MAX_DECAY * gate.float().sigmoid()
    return decay, (1 - decay) * values


def _initialize_gates(biases: Tensor) -> None:
    """Spread the time constants from one frame to about a second."""
    biases.data.copy_(torch.linspace(-1, 3, len(biases)))
