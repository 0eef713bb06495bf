"""What the Pinna architectures share: the front end, the order of the passes, and the outputs."""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.features.bands import STEPS_PER_FRAME
from auricle.nn.layers.streaming import StreamState
from auricle.nn.models.pinna.votes import FrontEnd, PatchEvidence, ungroup_frames
from auricle.nn.network import Network

EARLY_MAP_COUNT = 4  # Early maps that the second pass receives.
INITIAL_LOG_COUNT = -5.5


class MapOutputs(NamedTuple):
    """A network's maps, each of shape (batch, frames, points).

    Attributes:
        early_log_counts: Logarithm of the expected source count after the first pass.
        log_counts: The same after the last block.
        speech_logits: Log odds that a source in that direction is speech, if the network estimates them.
    """

    early_log_counts: Tensor
    log_counts: Tensor
    speech_logits: Tensor | None = None


class MapNetwork(Network):
    """A network that outputs maps over direction, from a causal part and a part that looks ahead."""

    def __init__(self) -> None:
        super().__init__()
        self.front_end = FrontEnd()

    @override
    def forward(
        self,
        features: Tensor,
        beams: Tensor,
        bands: Tensor,
        operators: Tensor,
        traits: Tensor,
        noncausal_mask: Tensor,
    ) -> MapOutputs:
        """Process whole clips on one mesh. The first five arguments are batches from `SteeredExtractor`.

        `noncausal_mask`, shape (batch,), is 0 for a clip that is processed as a live stream, and 1 otherwise.
        """
        batch_size = len(features)
        frame_count = features.shape[1] // STEPS_PER_FRAME
        mesh_operators = operators[0].unbind()
        state = StreamState(batch_size=batch_size)
        padded = torch.cat([features, torch.zeros_like(features[:, :STEPS_PER_FRAME])], 1)
        evidence = self.front_end(padded, beams, bands, state)
        maps, early = (
            values.unflatten(0, (batch_size, -1))
            for values in self.encode(evidence, mesh_operators, traits[:1], state)
        )
        frame_mask = noncausal_mask.repeat_interleave(frame_count)[:, None, None]
        outputs = self.decode(
            maps[:, :-1].flatten(0, 1), maps[:, 1:].flatten(0, 1), mesh_operators, state, frame_mask
        )
        return MapOutputs(early[:, :-1, 0], *(values.view(batch_size, frame_count, -1) for values in outputs))

    def encode(
        self, evidence: PatchEvidence, operators: tuple[Tensor, ...], traits: Tensor, state: StreamState
    ) -> tuple[Tensor, Tensor]:
        """Run the causal part.

        Args:
            evidence: The output of `front_end`.
            operators: The mesh's four operators, each (points, points).
            traits: The mesh's features, shape (1, 6, points).
            state: The stream's state.

        Returns:
            The hidden maps, and the logarithms of the early maps (batch x frames, EARLY_MAP_COUNT, points).
        """
        raise NotImplementedError

    def decode(
        self,
        maps: Tensor,
        next_maps: Tensor,
        operators: tuple[Tensor, ...],
        state: StreamState,
        noncausal_mask: Tensor | None = None,
        commit_count: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        """Run the part that looks ahead.

        Args:
            maps: From `encode`.
            next_maps: The same for each following frame.
            operators: As for `encode`.
            state: The stream's state.
            noncausal_mask: 0 where later frames must not be used, shape (batch x frames, 1, 1).
            commit_count: `state` is stored as it is after this many frames, shape (1,).

        Returns:
            The log counts and any speech logits, each (batch x frames, points).
        """
        raise NotImplementedError

    @override
    def compile_slow_parts(self) -> None:
        self.front_end.spectra.compile(dynamic=True)


def project_onto_patches(log_counts: Tensor, evidence: PatchEvidence) -> Tensor:
    """Return how well each map of `log_counts` (batch x frames, maps, points) explains each patch.

    The result has shape (batch, 2 x maps, steps, bands).
    """
    counts = log_counts.clamp(min=-20).exp().mT
    explained = torch.cat([pseudospectrum @ counts for pseudospectrum in evidence.pseudospectra], 2)
    return (ungroup_frames(explained, len(evidence.feature_maps)) + 0.02).log() + 1


def apply_in_single_precision(head: nn.Module, maps: Tensor) -> Tensor:
    """Apply `head` to `maps` without autocast, whose rounding would shift the peaks."""
    with torch.autocast(maps.device.type, enabled=False):
        return head(maps.float())


def limit_log_counts(logits: Tensor) -> Tensor:
    """Apply a soft upper limit of 1 to `logits`."""
    return 1 - functional.softplus(1 - logits)
