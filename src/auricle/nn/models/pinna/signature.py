"""Pinna's streaming ONNX graph."""

from typing import override

import torch
from torch import Tensor

from auricle.nn.layers.streaming import StreamState
from auricle.nn.models.pinna.base import MapNetwork
from auricle.nn.signatures import ExportSignature, GraphInput


class StreamSignature(ExportSignature):
    """Runs Pinna on the next frames of a stream. Each output `nextN` is the next call's `stateN`.

    `state0` holds the hidden maps of the pending frames. The outputs `counts` and, if the network has it,
    `speech` cover those and all new frames except the last. Their first `decided` frames are final, and the
    caller removes them from `state0`.

    Args:
        network: The network.
        examples: The features and constants of one clip, by input name.
    """

    network: MapNetwork

    def __init__(self, network: MapNetwork, examples: dict[str, Tensor]) -> None:
        state = StreamState()
        operators = examples["operators"][0].unbind()
        with torch.no_grad():
            evidence = network.front_end(examples["features"], examples["beams"], examples["bands"], state)
            front_end_count = len(state.outputs)
            maps, _ = network.encode(evidence, operators, examples["traits"], state)
            output_count = len(network.decode(maps, maps, operators, state))
        point_count = maps.shape[2]
        inputs = {
            "features": GraphInput(examples["features"], {1: "steps", 3: "channels"}),
            "beams": GraphInput(examples["beams"], {2: "channels", 4: "points"}),
            "bands": GraphInput(examples["bands"], {}),
            "operators": GraphInput(examples["operators"], {2: "points", 3: "points"}),
            "traits": GraphInput(examples["traits"], {2: "points"}),
            "decided": GraphInput(torch.tensor([1]), {}),
            "state0": GraphInput(maps[:5].clone(), {0: "waiting", 2: "points"}),
            "state1": GraphInput(state.outputs[0].contiguous(), {1: "components"}),  # The latest patches.
        }
        for index, tensor in enumerate(state.outputs[1:], 2):
            is_map = index > front_end_count and tensor.shape[2:] == (point_count,)
            example = tensor.clone(memory_format=torch.contiguous_format)
            inputs[f"state{index}"] = GraphInput(example, {2: "points"} if is_map else {})
        state_names = [f"next{index}" for index in range(len(state.outputs) + 1)]
        super().__init__(network, inputs, [*("counts", "speech")[:output_count], *state_names])

    @override
    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        """Run one call of the stream."""
        features, beams, bands, operators, traits, commit_count, pending_maps, *previous_state = inputs
        state = StreamState(previous_state)
        mesh_operators = operators[0].unbind()
        evidence = self.network.front_end(features, beams, bands, state)
        maps = torch.cat([pending_maps, self.network.encode(evidence, mesh_operators, traits, state)[0]])
        log_counts, *speech_logits = self.network.decode(
            maps[:-1], maps[1:], mesh_operators, state, commit_count=commit_count
        )
        return [log_counts.exp(), *map(torch.sigmoid, speech_logits), maps, *state.outputs]
