"""Pinna: the expected source count and the speech probability per direction. See docs/pinna.md."""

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
from auricle.nn.models.pinna.layers import CausalConv, ContextBlock, MapBlock, MaskedPooling, Pointwise
from auricle.nn.models.pinna.votes import FEATURE_COUNT, PatchEvidence
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    """The hyperparameters of Pinna. The defaults are those of the small model."""

    fine_channels: int = key(16, 2, 256)  # Of the patches.
    mid_channels: int = key(48, 2, 256)  # Of the half-resolution path.
    context_channels: int = key(64, 2, 512)
    first_pass_layers: int = key(2, 1, 4)
    second_pass_layers: int = key(1, 1, 4)
    mask_count: int = key(8, 1, 64)  # Per pseudospectrum and pass.
    map_channels: int = key(32, 8, 256)
    causal_blocks: int = key(1, 1, 16)
    bidirectional_blocks: int = key(3, 1, 16)
    tracks: int = key(4, 1, 5)  # Maximum simultaneous sources in the training data.


LARGE_CONFIG = Config(
    fine_channels=32,
    mid_channels=96,
    context_channels=128,
    first_pass_layers=3,
    second_pass_layers=2,
    mask_count=16,
    map_channels=64,
    causal_blocks=2,
    bidirectional_blocks=5,
)


class Pinna(MapNetwork):
    """Pools per-patch pseudospectra under learned masks, and refines the resulting maps over time."""

    residual = ("second_layers",)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        fine = config.fine_channels
        mid = config.mid_channels
        maps = config.map_channels
        operator_channels = (maps // 4, maps // 8, maps // 8, maps // 8)
        self.stem = CausalConv(FEATURE_COUNT, fine)
        self.first_down = nn.Conv2d(fine, mid, 2, 2)
        self.first_layers = nn.ModuleList(
            CausalConv(mid, mid, 2**depth) for depth in range(config.first_pass_layers)
        )
        self.context = ContextBlock(mid, config.context_channels)
        self.first_sum = MaskedPooling(fine, mid, config.mask_count, maps)
        self.embed_points = Pointwise(4, maps)
        self.embed_context = Pointwise(config.context_channels, maps, initial_gain=0.3)
        self.causal_blocks = nn.ModuleList(
            MapBlock(maps, operator_channels, bidirectional=False) for _ in range(config.causal_blocks)
        )
        self.probes = Pointwise(maps, EARLY_MAP_COUNT)
        self.embed_probes = nn.Conv2d(2 * EARLY_MAP_COUNT, fine, 1)
        self.second_down = nn.Conv2d(fine, mid, 2, 2)
        self.second_layers = nn.ModuleList(
            CausalConv(mid, mid, 2**depth) for depth in range(config.second_pass_layers)
        )
        self.second_sum = MaskedPooling(fine, mid, config.mask_count, maps)
        self.join = Pointwise(2 * maps, maps)
        self.bidirectional_blocks = nn.ModuleList(
            MapBlock(maps, operator_channels, bidirectional=True) for _ in range(config.bidirectional_blocks)
        )
        self.head = Pointwise(maps, 2)
        nn.init.constant_(self.probes.bias, INITIAL_LOG_COUNT)
        self.head.bias.data.copy_(torch.tensor([INITIAL_LOG_COUNT, 1.0]))

    @override
    def encode(
        self, evidence: PatchEvidence, operators: tuple[Tensor, ...], traits: Tensor, state: StreamState
    ) -> tuple[Tensor, Tensor]:
        fine = self.stem(evidence.feature_maps, state)
        mid = self.first_down(fine.relu())
        *leading_layers, last_layer = self.first_layers
        for layer in leading_layers:
            mid = mid + layer(mid.relu(), state)
        mid, summary = self.context(mid, state)
        mid = mid + last_layer(mid.relu(), state)
        fine, maps = self.first_sum(fine, mid, evidence, state)
        point_features = torch.cat([8 * traits[:, :1], traits[:, 3:]], 1)
        maps = maps + self.embed_points(point_features) + self.embed_context(summary[:, :, None])
        for block in self.causal_blocks:
            maps = block(maps, operators, state)
        early_maps = limit_log_counts(apply_in_single_precision(self.probes, maps))

        fine = fine + self.embed_probes(project_onto_patches(early_maps, evidence))
        mid = mid + self.second_down(fine.relu())
        for layer in self.second_layers:
            mid = mid + layer(mid.relu(), state)
        return maps + self.second_sum(fine, mid, evidence, state)[1], early_maps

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
        for block in self.bidirectional_blocks:
            maps = block(maps, operators, state, noncausal_mask, commit_count)
        count_logits, speech_logits = apply_in_single_precision(self.head, maps).unbind(1)
        return limit_log_counts(count_logits), speech_logits
