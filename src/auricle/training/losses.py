"""Loss functions. Vectors and targets have shape (batch, frames, tracks, 3)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from auricle.nn.layers.assignment import compute_assignment_costs, compute_min_assignment_cost

_ANGLE_SCALE = math.radians(4)
_CENTROID_SCALE = math.radians(1.5)


def compute_pit_loss(vectors: Tensor, targets: Tensor, angle_weight: float = 0) -> Tensor:
    """Return the permutation-invariant squared error, plus `angle_weight` times a log angular error."""
    costs = (vectors[:, :, :, None] - targets[:, :, None]).square().sum(-1)
    if angle_weight:
        units = functional.normalize(vectors, dim=-1, eps=0.1)
        angles_squared = (units[:, :, :, None] - targets[:, :, None]).square().sum(-1)
        costs = (
            costs
            + angle_weight * targets.norm(dim=-1)[:, :, None] * (angles_squared / _ANGLE_SCALE**2).log1p()
        )
    return compute_min_assignment_cost(costs)


def build_heat_map(targets: Tensor, directions: Tensor, width: float) -> Tensor:
    """Return Gaussians of `width` radians and height 1 over `directions`, as (batch, frames, directions)."""
    bumps = torch.exp(-0.5 * (_compute_angles(targets, directions) / width).square())
    return (bumps * targets.norm(dim=-1, keepdim=True)).amax(2)


def build_count_map(targets: Tensor, points: Tensor, width: Tensor) -> Tensor:
    """Return Gaussians of `width` radians and mass 1 over `points`, as (batch, frames, points)."""
    weights = (-0.5 * (_compute_angles(targets, points) / width).square()).softmax(-1)
    return (weights * targets.norm(dim=-1, keepdim=True)).sum(2)


def compute_poisson_loss(log_counts: Tensor, target_counts: Tensor) -> Tensor:
    """Return the Poisson deviance in nats per frame. Both maps have shape (batch, frames, points)."""
    return (
        (log_counts.exp() - target_counts * (log_counts + 1) + torch.xlogy(target_counts, target_counts))
        .sum(-1)
        .mean()
    )


def compute_speech_loss(logits: Tensor, speech_counts: Tensor, target_counts: Tensor) -> Tensor:
    """Return the cross-entropy per frame, where `speech_counts` of the `target_counts` are speech.

    All three maps have shape (batch, frames, points).
    """
    return (target_counts * functional.softplus(logits) - speech_counts * logits).sum(-1).mean()


def compute_centroid_loss(log_counts: Tensor, targets: Tensor, points: Tensor, radius: float) -> Tensor:
    """Penalize each peak's centroid error, to which the Poisson loss is insensitive below a mesh step.

    The z component is scored separately, because a flat array observes it poorly. A missed source contributes
    nothing.

    Args:
        log_counts: Shape (batch, frames, points).
        targets: Shape (batch, frames, tracks, 3).
        points: Unit vectors, shape (points, 3).
        radius: Of the mean-shift kernel, in radians.
    """
    counts = log_counts.exp()[:, :, None]
    centroids = targets
    with torch.autocast(log_counts.device.type, enabled=False):
        for _ in range(4):
            squared_distances = 2 - 2 * centroids.detach() @ points.T
            local_counts = counts * torch.exp(-(squared_distances / radius**2).square().clamp(max=30))
            centroids = functional.normalize(local_counts @ points, dim=-1, eps=1e-3)
    errors = ((centroids - targets) / _CENTROID_SCALE).square()
    costs = errors[..., :2].sum(-1).log1p() + errors[..., 2].log1p()
    return (costs * local_counts.detach().sum(-1).clamp(max=1) * targets.norm(dim=-1)).sum(-1).mean()


def compute_worst_errors_deg(vectors: Tensor, targets: Tensor) -> Tensor:
    """Return the maximum error under the best assignment, for each frame that has a source."""
    active = targets.any(-1)
    errors = (
        _compute_angles(functional.normalize(vectors, dim=-1), targets[:, :, None]).rad2deg()
        * active[:, :, None]
    )
    return compute_assignment_costs(errors).amax(-1).amin(-1)[active.any(-1)]


def _compute_angles(units: Tensor, others: Tensor) -> Tensor:
    """Return angles (..., n) between (..., 3) and (..., n, 3). A matmul would be autocast to bf16."""
    return (units[..., None, :] * others).sum(-1).clamp(-1, 1).acos()


def compute_error_db(estimate: Tensor, reference: Tensor, mixture: Tensor) -> Tensor:
    """Return the mean over clips of the error's energy relative to that of `mixture`, floored at -25 dB.

    All have the shape (batch, steps, 2, bins).
    """
    error, total = (signal.square().sum((1, 2, 3)) for signal in (estimate - reference, mixture))
    return 10 * (error / (total + 1e-6) + 10**-2.5).log10().mean()


def compute_spectral_loss(estimate: Tensor, reference: Tensor) -> Tensor:
    """Return the squared error of compressed magnitudes, which gives weight to quiet speech.

    Both have the shape (batch, steps, 2, bins).
    """
    actual, expected = ((signal.square().sum(2) + 1e-4) ** 0.2 for signal in (estimate, reference))
    return functional.mse_loss(actual, expected)


def compute_mask_loss(mask: Tensor, reference: Tensor, mixture: Tensor) -> Tensor:
    """Return the cross-entropy of `mask` (batch, steps, bins) with the share of `reference` in `mixture`."""
    target, other = (signal.square().sum(2) for signal in (reference, mixture - reference))
    weights = (target + other + 1e-8) ** 0.25
    share = target / (target + other + 1e-8)
    entropy = -share * (mask + 1e-6).log() - (1 - share) * (1 - mask + 1e-6).log()
    return (weights * entropy).sum() / weights.sum()
