"""Exhaustive assignment of tracks to sources."""

from functools import cache
from itertools import permutations

import torch
from torch import Tensor


def compute_assignment_costs(costs: Tensor) -> Tensor:
    """Expand `costs` (..., tracks, sources) to (..., permutations, sources)."""
    permutation_indices = _build_permutations(costs.shape[-1], costs.device)
    return costs[..., permutation_indices, permutation_indices[0]]


def compute_min_assignment_cost(costs: Tensor) -> Tensor:
    """Return the mean over leading axes of the minimum total of `costs` (..., tracks, sources)."""
    return compute_assignment_costs(costs).sum(-1).amin(-1).mean()


@cache  # Cached because a host-to-device copy synchronizes the GPU.
def _build_permutations(count: int, device: torch.device) -> Tensor:
    return torch.tensor(list(permutations(range(count))), device=device)
