"""The inputs and outputs of a network's ONNX graph."""

from typing import NamedTuple, override

from torch import Tensor, nn

from auricle.nn.network import Network


class GraphInput(NamedTuple):
    """One input of a graph.

    Attributes:
        example: A value to trace with.
        dynamic_axes: The name of each axis whose size may vary.
    """

    example: Tensor
    dynamic_axes: dict[int, str]


class ExportSignature(nn.Module):
    """Wraps a network as a function from a list of tensors to a list of tensors, for one clip.

    Args:
        network: The network.
        inputs: The graph's inputs by name, in order.
        outputs: The names of its outputs.
    """

    def __init__(self, network: Network, inputs: dict[str, GraphInput], outputs: list[str]) -> None:
        super().__init__()
        self.network = network
        self.inputs = inputs
        self.outputs = outputs

    @override
    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        """Run the network on `inputs`."""
        return [self.network(*inputs)]


def build_vector_signature(
    network: Network, examples: dict[str, Tensor], has_dynamic_length: bool = True
) -> ExportSignature:
    """Return the signature from "features", of which `examples` has one clip, to "vectors"."""
    features = GraphInput(examples["features"], {1: "steps"} if has_dynamic_length else {})
    return ExportSignature(network, {"features": features}, ["vectors"])
