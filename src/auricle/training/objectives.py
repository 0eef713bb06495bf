"""Training objectives: a network together with its loss."""

import copy
import math
from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.features.base import FeatureExtractor, SpectralExtractor
from auricle.features.mesh import TARGET_WIDTH_STEPS
from auricle.methods.neural.pinna.decoder import extract_peaks, get_centroid_radius
from auricle.nn.network import Network, VectorNetwork
from auricle.nn.spec import NetworkSpec
from auricle.training.batches import Batch
from auricle.training.losses import (
    build_count_map,
    build_heat_map,
    compute_centroid_loss,
    compute_error_db,
    compute_mask_loss,
    compute_pit_loss,
    compute_poisson_loss,
    compute_spectral_loss,
    compute_speech_loss,
)
from auricle.training.schedule import TrainingConfig

_EARLY_MAP_WEIGHT = 0.3
_SPEECH_WEIGHT = 0.25
_SPECTRAL_WEIGHT = 4.0
_MASK_WEIGHT = 1.5
_LEVEL_SPREAD = 0.6  # Standard deviation of a log amplitude.


class Objective(nn.Module):
    """Base class of the objectives.

    Args:
        network: The network to train.
        config: Provides the loss weights.
    """

    def __init__(self, network: Any, config: TrainingConfig) -> None:
        super().__init__()
        self.network = network
        self.config = config

    @override
    def forward(self, batches: list[Batch]) -> tuple[Tensor, Tensor]:
        """Return the training loss and the reported loss, averaged over all crops of `batches`."""
        sums = torch.stack(
            [torch.stack(self.compute_losses(batch)) * len(batch.targets) for batch in batches]
        )
        loss, reported_loss = sums.sum(0) / sum(len(batch.targets) for batch in batches)
        return loss, reported_loss.detach()

    def compute_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the training loss of `batch`, and the reported loss, which has no auxiliary terms."""
        raise NotImplementedError

    def validate_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the reported loss of `batch`, and the estimated vectors in the shape of its targets."""
        raise NotImplementedError


class VectorObjective(Objective):
    """A permutation-invariant loss on vectors, with heat-map probes that are not part of the network.

    Args:
        network: The network to train.
        config: Provides the loss weights.
        extractor: Provides the directions of the heat map.
        example: Features of one clip, from which the probes' widths are inferred.
    """

    heat_map_directions: Tensor

    def __init__(
        self, network: VectorNetwork, config: TrainingConfig, extractor: SpectralExtractor, example: Tensor
    ) -> None:
        super().__init__(network, config)
        self.heat_map_width = math.radians(extractor.heat_map_width_deg)
        directions = torch.tensor(extractor.heat_map_directions).float()
        self.register_buffer("heat_map_directions", directions, persistent=False)
        with torch.no_grad():
            widths = [encoded.shape[-1] for encoded in network.eval().encode(example)]
        self.probes = nn.ModuleList(
            _build_probe(width, len(directions)) for width in widths if config.heat_weight
        )

    @override
    def compute_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        representations = self.network.encode(batch.features)
        vectors = self.network.decode(representations[-1])
        loss = self.network.own_loss(representations[-1], batch.targets)
        if loss is None:
            loss = compute_pit_loss(vectors, batch.targets, self.config.angle_weight)
        for probe, encoded in zip(self.probes, representations):
            logits = probe(functional.layer_norm(encoded.float(), encoded.shape[-1:])).float()
            heat_map = build_heat_map(batch.targets, self.heat_map_directions, self.heat_map_width)
            loss = loss + self.config.heat_weight * functional.binary_cross_entropy_with_logits(
                logits, heat_map
            )
        return loss, compute_pit_loss(vectors, batch.targets)

    @override
    def validate_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        vectors = self.network(batch.features)
        return compute_pit_loss(vectors, batch.targets), vectors


class MapObjective(Objective):
    """A Poisson loss on the early and the final count map, and losses on the centroids and on speech."""

    def __init__(self, network: Network, config: TrainingConfig) -> None:
        super().__init__(network, config)
        self._initial_network = [copy.deepcopy(network)]  # In a list, it is neither trained nor saved.

    @override
    def compute_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.mesh
        is_noncausal = torch.rand(len(batch.targets), device=batch.targets.device) >= self.config.causal_share
        inputs = {**batch.constants, "noncausal_mask": is_noncausal.float()}
        early, final, speech_logits = self.network(batch.features, **inputs)
        points, target_map = _build_target_map(batch)
        loss = compute_poisson_loss(final, target_map)
        early_loss = compute_poisson_loss(early, target_map)
        centroid_loss = compute_centroid_loss(final, batch.targets, points, get_centroid_radius(batch.mesh))
        total = loss + _EARLY_MAP_WEIGHT * early_loss + self.config.angle_weight * centroid_loss
        if speech_logits is not None:
            speech_map = self._build_speech_map(batch, inputs, target_map)
            total = total + _SPEECH_WEIGHT * compute_speech_loss(speech_logits, speech_map, target_map)
        return total, loss

    @torch.no_grad()
    def _build_speech_map(self, batch: Batch, inputs: dict[str, Tensor], target_map: Tensor) -> Tensor:
        """Return the part of `target_map` that is speech.

        Recordings have no such labels, so the initial network supplies them, and its ability is kept.
        """
        if batch.is_speech is not None:
            speech_targets = batch.targets * batch.is_speech[:, None, :, None]
            return _build_target_map(batch._replace(targets=speech_targets))[1]
        initial_network = self._initial_network[0].to(target_map.device)
        return target_map * initial_network(batch.features, **inputs).speech_logits.sigmoid()

    @override
    def validate_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        assert batch.mesh
        noncausal_mask = batch.targets.new_ones(len(batch.targets))
        final = self.network(batch.features, **batch.constants, noncausal_mask=noncausal_mask).log_counts
        count_map = final.exp().flatten(0, 1).cpu().numpy()
        directions, peak_mass, *_ = extract_peaks(batch.mesh, count_map, batch.targets.shape[2])
        # Keep as many peaks as the clip has simultaneous sources, as `auricle evaluate` does.
        is_selected = np.argsort(np.argsort(-peak_mass)) < batch.targets.any(3).sum(2).max().item()
        vectors = final.new_tensor(directions * is_selected[..., None]).view_as(batch.targets)
        return compute_poisson_loss(final, _build_target_map(batch)[1]), vectors


class MaskObjective(Objective):
    """The separated source's error in decibels, with losses on its compressed spectrum and on its mask."""

    @override
    def compute_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        features = batch.features.permute(0, 1, 3, 4, 2).contiguous()
        microphone, reference = features[:, :, 3], features[:, :, -1]
        inputs = features[:, :, :-1].clone()
        gain = (
            torch.randn(len(inputs), 1, 1, 1, 1, device=inputs.device)
            .mul(_LEVEL_SPREAD * self.network.training)
            .exp()
        )
        inputs[:, :, :4] *= gain  # A stream's running level differs from a whole scene's.
        outputs = self.network(inputs)
        estimate = (features[:, :, :2] * outputs[:, :, 1:, None]).sum(2)
        error_db = compute_error_db(estimate, reference, microphone)
        spectral_loss = compute_spectral_loss(estimate, reference)
        mask_loss = compute_mask_loss(outputs[:, :, 0], reference, microphone)
        return 0.1 * error_db + _SPECTRAL_WEIGHT * spectral_loss + _MASK_WEIGHT * mask_loss, error_db

    @override
    def validate_batch(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.compute_losses(batch)[1], batch.targets


def create_objective(
    spec: NetworkSpec, network: Network, config: TrainingConfig, extractor: FeatureExtractor, example: Batch
) -> Objective:
    """Create the objective that `spec` names for `network`. `example` is any batch from `extractor`."""
    if spec.objective == "map":
        return MapObjective(network, config)
    if spec.objective == "masks":
        return MaskObjective(network, config)
    assert isinstance(network, VectorNetwork)
    assert isinstance(extractor, SpectralExtractor)
    return VectorObjective(network, config, extractor, example.features).train()


def _build_target_map(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the mesh points on the batch's device, and the target map."""
    mesh_features = batch.constants["traits"][0]
    points = mesh_features[1:4].T
    return points, build_count_map(batch.targets, points, TARGET_WIDTH_STEPS * mesh_features[0, 0])


def _build_probe(width: int, direction_count: int) -> nn.Linear:
    """Build a probe with zero weights, so that it does not perturb a trained network."""
    probe = nn.Linear(width, direction_count)
    nn.init.zeros_(probe.weight)
    nn.init.constant_(probe.bias, -2.5)
    return probe
