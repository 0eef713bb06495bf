"""The optimizers: Muon for weight matrices, and Adam for all other parameters."""

from collections import defaultdict
from typing import Any, override

import torch
from torch import Tensor, nn

from auricle.training.objectives import Objective
from auricle.training.schedule import TrainingConfig

_MOMENTUM = 0.95
_MIN_MATRIX_SIDE = 16


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalized updates. Unlike PyTorch's, it accepts convolution weights.

    Args:
        matrices: Parameters with at least two axes.
        learning_rate: The initial rate.
        weight_decay: Decoupled weight decay.
        dtype: Precision of the orthogonalization.
    """

    def __init__(
        self, matrices: list[nn.Parameter], learning_rate: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(matrices, {"lr": learning_rate, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    @override
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Batched by shape, to reduce the number of GPU kernel launches.
            matrices_by_shape = defaultdict(list)
            for matrix in group["params"]:
                matrices_by_shape[matrix.shape].append(matrix)
            for matrices in matrices_by_shape.values():
                updates = torch.stack([self._update_momentum(matrix) for matrix in matrices])
                steps = orthogonalize(updates.flatten(2).to(self._dtype))
                scale = max(1, steps.shape[1] / steps.shape[2]) ** 0.5
                for matrix, step in zip(matrices, steps.reshape(updates.shape)):
                    matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"] * scale)

    def _update_momentum(self, matrix: Any) -> Tensor:
        state = self.state[matrix]
        if not state:
            state["momentum"] = torch.zeros_like(matrix)
        return matrix.grad.lerp(state["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def orthogonalize(matrices: Tensor) -> Tensor:
    """Move the singular values of `matrices` (n, rows, columns) close to 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        factors = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, factors, matrices, beta=3.4445)
    return matrices


def create_optimizers(
    objective: Objective, config: TrainingConfig, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Create the optimizers for `objective`. Each parameter group stores its maximum rate as "peak"."""
    matrices = [
        parameter
        for parameter in objective.network.parameters()
        if config.muon_rate
        and parameter.ndim > 1
        and parameter.shape[1] > 1
        and min(parameter.flatten(1).shape) >= _MIN_MATRIX_SIDE
    ]
    other_parameters = [
        parameter
        for parameter in objective.parameters()
        if all(parameter is not matrix for matrix in matrices)
    ]
    betas = (0.9, 0.98 if matrices else 0.999)
    optimizers: list[torch.optim.Optimizer] = [torch.optim.Adam(other_parameters, config.adam_rate, betas)]
    if matrices:
        optimizers.append(Muon(matrices, config.muon_rate, config.weight_decay, dtype))
    for optimizer in optimizers:
        optimizer.param_groups[0]["peak"] = optimizer.param_groups[0]["lr"]
    return optimizers
