"""LSTM and GRU layers over sequences of shape (batch, time, width)."""

from typing import override

import torch
from torch import Tensor, nn

_ONNX_GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}


class Recurrent(nn.Module):
    """One recurrent layer with a zero initial state.

    Args:
        kind: `nn.LSTM` or `nn.GRU`.
        inputs: Input width.
        outputs: Output width, summed over both directions.
        both_ways: Whether the layer is bidirectional.
    """

    def __init__(
        self, kind: type[nn.LSTM | nn.GRU], inputs: int, outputs: int, both_ways: bool = False
    ) -> None:
        super().__init__()
        self.layer = kind(inputs, outputs // (1 + both_ways), batch_first=True, bidirectional=both_ways)

    @override
    def forward(self, sequence: Tensor) -> Tensor:
        return self._export_onnx(sequence) if torch.compiler.is_exporting() else self.layer(sequence)[0]

    def _export_onnx(self, sequence: Tensor) -> Tensor:
        """Emit the ONNX operator directly, because PyTorch cannot export a GRU with a dynamic length."""
        layer = self.layer
        batch, time, _ = sequence.shape
        suffixes = ["", "_reverse"][: 1 + layer.bidirectional]

        def stack_gates(name: str) -> Tensor:
            order = _ONNX_GATE_ORDER[layer.mode]
            gates = torch.stack([getattr(layer, f"{name}_l0{suffix}") for suffix in suffixes]).chunk(
                len(order), 1
            )
            return torch.cat([gates[index] for index in order], 1)

        biases = torch.cat([stack_gates("bias_ih"), stack_gates("bias_hh")], 1)
        outputs = torch.onnx.ops.symbolic(
            f"::{layer.mode}",
            [sequence.transpose(0, 1), stack_gates("weight_ih"), stack_gates("weight_hh"), biases],
            {
                "hidden_size": layer.hidden_size,
                "direction": "bidirectional" if layer.bidirectional else "forward",
                **({"linear_before_reset": 1} if layer.mode == "GRU" else {}),
            },
            dtype=sequence.dtype,
            shape=[time, len(suffixes), batch, layer.hidden_size],
        )
        return outputs.permute(2, 0, 1, 3).flatten(2)
