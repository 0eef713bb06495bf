"""The first Pinna architecture, which continues the runs and models that release 0.1.0 wrote."""

from dataclasses import dataclass
from typing import override

import torch
from torch import Tensor, nn

from auricle.nn.layers.streaming import StreamState
from auricle.nn.models.pinna.base import (
    EARLY_MAP_COUNT,
    INITIAL_LOG_COUNT,
    MapNetwork,
    apply_in_single_precision,
    limit_log_counts,
    project_onto_patches,
)
from auricle.nn.models.pinna.layers import Pointwise, pool_pseudospectra
from auricle.nn.models.pinna.votes import FEATURE_COUNT, PatchEvidence
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    """The hyperparameters of the first architecture."""

    cell_channels: int = key(48, 4, 256)
    cell_layers: int = key(4, 1, 16)
    masks: int = key(8, 1, 64)  # Per pseudospectrum.
    channels: int = key(32, 8, 256)  # Channels of the maps.
    early_blocks: int = key(2, 1, 16)  # These are causal.
    late_blocks: int = key(3, 1, 16)
    second_pass: bool = True
    second_layers: int = key(3, 1, 16)  # Patch layers in the second pass.
    tracks: int = key(4, 1, 5)  # Maximum simultaneous sources in the training data.


class PinnaV1(MapNetwork):
    """Predicts its masks at full resolution, has two smoothing operators, and has no speech output."""

    growable = ("stem", "cell_layers", "count.masks", "second_pass")
    residual = ("cell_layers", "second_pass.further")

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        patches = config.cell_channels
        maps = config.channels
        self.stem = nn.Conv2d(FEATURE_COUNT, patches, 1)
        self.cell_layers = nn.ModuleList(_PatchLayer(patches, depth) for depth in range(config.cell_layers))
        self.count = _MaskedPooling(config)
        self.place = Pointwise(3, maps)
        self.early = nn.ModuleList(_MapBlock(maps, bidirectional=False) for _ in range(config.early_blocks))
        self.beliefs = _build_head(maps, EARLY_MAP_COUNT if config.second_pass else 1)
        self.second_pass = _SecondPass(config) if config.second_pass else None
        self.join = Pointwise(2 * maps, maps)
        self.late = nn.ModuleList(_MapBlock(maps, bidirectional=True) for _ in range(config.late_blocks))
        self.head = _build_head(maps, 1)

    @override
    def encode(
        self, evidence: PatchEvidence, operators: tuple[Tensor, ...], traits: Tensor, state: StreamState
    ) -> tuple[Tensor, Tensor]:
        patches = self.stem(evidence.feature_maps)
        for layer in self.cell_layers:
            patches = layer(patches, state)
        maps = self.count(patches, evidence) + self.place(torch.cat([8 * traits[:, :1], traits[:, 4:]], 1))
        for block in self.early:
            maps = block(maps, operators, state)
        early_maps = limit_log_counts(apply_in_single_precision(self.beliefs, maps))
        if self.second_pass:
            maps = maps + self.second_pass(patches, evidence, early_maps, state)
        return maps, early_maps

    @override
    def decode(
        self,
        maps: Tensor,
        next_maps: Tensor,
        operators: tuple[Tensor, ...],
        state: StreamState,
        noncausal_mask: Tensor | None = None,
        commit_count: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        maps = self.join(torch.cat([maps, next_maps], 1))
        for block in self.late:
            maps = block(maps, operators, state, noncausal_mask, commit_count)
        return (limit_log_counts(apply_in_single_precision(self.head, maps))[:, 0],)


def _build_head(inputs: int, outputs: int) -> Pointwise:
    head = Pointwise(inputs, outputs)
    nn.init.constant_(head.bias, INITIAL_LOG_COUNT)
    return head


class _PatchLayer(nn.Module):
    """A residual layer over adjacent bands at lags 0 and `lag`, and over the mean of all bands."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.lag = 2 ** (depth % 4)
        dilation = min(self.lag, 4)
        self.local = nn.Conv2d(
            channels, channels, (2, 3), padding=(0, dilation), dilation=(self.lag, dilation)
        )
        self.broad = nn.Conv2d(channels, channels, 1)

    @override
    def forward(self, patches: Tensor, state: StreamState) -> Tensor:
        active = patches.relu()
        local = self.local(state.prepend_history(active, self.lag))
        return patches + local + self.broad(active.mean(3, keepdim=True))


class _MaskedPooling(nn.Module):
    """Sums each frame's pseudospectra under learned masks, which turns patch features into maps."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.masks = nn.Conv2d(config.cell_channels, 2 * config.masks, 1)
        self.sums = Pointwise(4 * config.masks, config.channels)
        self.totals = Pointwise(2 * config.masks, config.channels)

    @override
    def forward(self, patches: Tensor, evidence: PatchEvidence) -> Tensor:
        scaled_sums, log_totals = pool_pseudospectra((self.masks(patches.relu()) - 3).sigmoid(), evidence)
        return self.sums(scaled_sums) + self.totals(log_totals)


class _SecondPass(nn.Module):
    """Conditions the patches on how well the early maps explain them, and pools again."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.hear = nn.Conv2d(2 * EARLY_MAP_COUNT, config.cell_channels, 1)
        self.layer = _PatchLayer(config.cell_channels, 0)
        self.further = nn.ModuleList(
            _PatchLayer(config.cell_channels, depth) for depth in range(1, config.second_layers)
        )
        self.count = _MaskedPooling(config)

    @override
    def forward(
        self, patches: Tensor, evidence: PatchEvidence, early_maps: Tensor, state: StreamState
    ) -> Tensor:
        patches = patches + self.hear(project_onto_patches(early_maps, evidence))
        for layer in (self.layer, *self.further):
            patches = layer(patches, state)
        return self.count(patches, evidence)


class _MapBlock(nn.Module):
    """Updates each point from its neighborhood, from the map's maximum, and from a gated recurrence."""

    def __init__(self, channels: int, bidirectional: bool) -> None:
        super().__init__()
        self._smoothed_width = 3 * channels // 8
        self._state_width = channels // 2
        context_width = 2 * self._smoothed_width + channels // 4
        self._split_sizes = (
            self._smoothed_width,
            self._smoothed_width,
            channels // 4,
            *[self._state_width] * (2 + 2 * bidirectional),
        )
        self.send = Pointwise(channels, sum(self._split_sizes))
        self.hidden = Pointwise(
            channels + context_width + self._state_width * (1 + bidirectional), 2 * channels
        )
        self.out = Pointwise(2 * channels, channels)
        with torch.no_grad():  # Time constants from one frame to two seconds.
            for gates in self.send.bias.split(self._split_sizes)[3::2]:
                gates.copy_(torch.linspace(-1, 3, self._state_width))

    @override
    def forward(
        self,
        maps: Tensor,
        operators: tuple[Tensor, ...],
        state: StreamState,
        noncausal_mask: Tensor | None = None,
        commit_count: Tensor | None = None,
    ) -> Tensor:
        narrow, wide, pooled, gate, update, *reverse = self.send(maps).split(self._split_sizes, 1)
        parts = [maps, pooled.amax(2, keepdim=True).expand_as(pooled)]
        parts += [values @ operator for values, operator in zip((narrow, wide), operators)]
        decay = gate.float().sigmoid()
        parts.append(state.continue_scan(decay, (1 - decay) * update, commit_count))
        if reverse:
            decay = reverse[0].float().sigmoid()
            parts.append(state.scan_backward(decay, (1 - decay) * reverse[1], noncausal_mask))
        return maps + self.out(self.hidden(torch.cat(parts, 1)).relu())
