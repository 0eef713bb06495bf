"""Export to an ONNX graph that references its weights in the adjacent safetensors file."""

import copy
import logging
import warnings
from typing import Any, TypeAlias

import onnx
import torch
from onnx import TensorProto, helper
from onnxscript import FLOAT, optimizer, script
from onnxscript import graph as subgraph
from onnxscript import opset18 as op
from torch import Tensor, nn

from auricle.model_store import WEIGHTS_FILE, read_safetensors_header
from auricle.nn.network import Network
from auricle.nn.spec import NetworkSpec

Floats: TypeAlias = FLOAT[...]  # noqa: UP040 - ONNX Script cannot parse `type`.
State: TypeAlias = FLOAT[None, None, None]  # noqa: UP040
Matrix: TypeAlias = FLOAT[None, None]  # noqa: UP040
_ONNX_TYPES = {"F16": TensorProto.FLOAT16, "F32": TensorProto.FLOAT}


@script(default_opset=op)  # type: ignore[untyped-decorator]
def _onnx_selective_scan(
    step: Floats, inputs: Floats, rates: Floats, input_matrix: Floats, output_matrix: Floats
) -> tuple[Floats, Floats]:
    """Compute `auricle.nn.layers.scan.fused_scan` in ONNX, holding one step's state at a time."""

    @subgraph()  # type: ignore[untyped-decorator]
    def step_once(
        state: State, current_step: State, current_input: State, input_column: State, output_row: State
    ) -> tuple[State, State]:
        next_state = op.Exp(current_step * rates) * state + input_column * current_input
        return next_state, op.MatMul(output_row, next_state)

    initial_state = op.ConstantOfShape(op.Concat(op.Shape(step, end=1), op.Shape(rates), axis=0))
    final_state, result = op.Scan(
        initial_state,
        op.Unsqueeze(step, [2]),
        op.Unsqueeze(inputs, [2]),
        op.Unsqueeze(input_matrix, [3]),
        op.Unsqueeze(output_matrix, [2]),
        body=step_once,
        num_scan_inputs=4,
        scan_input_axes=[1, 1, 1, 1],
        scan_output_axes=[1],
    )
    return op.Squeeze(result, [2]), op.Unsqueeze(final_state, [1])


@script(default_opset=op)  # type: ignore[untyped-decorator]
def _onnx_recurrence(decay: Floats, inputs: Floats, start: Floats) -> tuple[Floats, Floats]:
    @subgraph()  # type: ignore[untyped-decorator]
    def step_once(state: Matrix, factor: Matrix, current_input: Matrix) -> tuple[Matrix, Matrix]:
        next_state = factor * state + current_input
        return next_state, op.Identity(next_state)

    final_state, states = op.Scan(op.Squeeze(start, [0]), decay, inputs, body=step_once, num_scan_inputs=2)
    return final_state, states


def _onnx_linear_scan(decay: Floats, inputs: Floats, start: Floats, reverse: bool) -> Floats:
    """Compute `auricle.nn.layers.streaming.linear_scan` in ONNX, for a batch of one."""

    def orient(frames: Floats) -> Floats:
        return op.Slice(frames, [-1], [-(2**62)], [0], [-1]) if reverse else frames

    return orient(_onnx_recurrence(orient(decay), orient(inputs), start)[1])


def export_graph(spec: NetworkSpec, network: Network, examples: dict[str, Tensor], weights: bytes) -> bytes:
    """Return the content of graph.onnx.

    Args:
        spec: Provides the graph's signature.
        network: The network.
        examples: The features and constants of any one clip, by input name.
        weights: The content of the weights file that the graph refers to.
    """
    signature = spec.build_export_signature(_add_zero_biases(network), examples).eval()
    graph_inputs = signature.inputs.values()
    for name in ("torch.onnx", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program: Any = torch.onnx.export(
            signature,
            ([graph_input.example for graph_input in graph_inputs],),
            input_names=list(signature.inputs),
            output_names=signature.outputs,
            dynamic_shapes=(
                [
                    dict.fromkeys(graph_input.dynamic_axes, torch.export.Dim.DYNAMIC)
                    for graph_input in graph_inputs
                ],
            ),
            custom_translation_table={
                torch.ops.auricle.fused_scan.default: _onnx_selective_scan,
                torch.ops.auricle.linear_scan.default: _onnx_linear_scan,
            },
            opset_version=18,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    _simplify(program.model)
    model = program.model_proto
    for declared, graph_input in zip(model.graph.input, graph_inputs):
        for axis, name in graph_input.dynamic_axes.items():
            declared.type.tensor_type.shape.dim[axis].dim_param = name
    _externalize_weights(model.graph, weights)
    _strip_metadata(model.graph)
    return model.SerializeToString()


def _simplify(model: Any) -> None:
    """Fold constants. The weights are temporarily inputs, so that they are not folded and duplicated."""
    graph = model.graph
    input_count = len(model.graph.inputs)
    graph.inputs.extend(value for name, value in graph.initializers.items() if name.startswith("network."))
    optimizer.fold_constants(model)  # The full optimizer would also remove the epsilons that guard divisions.
    optimizer.remove_unused_nodes(model)
    while len(graph.inputs) > input_count:
        graph.inputs.pop()


def _add_zero_biases(network: Network) -> Network:
    """Copy `network` with explicit zero biases, without which ONNX Runtime uses slower convolutions."""
    network = copy.deepcopy(network)
    for layer in network.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d) and layer.bias is None:
            layer.bias = nn.Parameter(torch.zeros(layer.out_channels))
    return network


def _externalize_weights(graph: onnx.GraphProto, weights: bytes) -> None:
    header, data_offset = read_safetensors_header(weights)
    for tensor in graph.initializer:
        entry = header.get(tensor.name.removeprefix("network."))
        if entry and entry["dtype"] in _ONNX_TYPES:
            start, end = entry["data_offsets"]
            name = tensor.name
            tensor.name = f"{tensor.name}.stored"
            tensor.data_type = _ONNX_TYPES[entry["dtype"]]
            onnx.external_data_helper.set_external_data(
                tensor, WEIGHTS_FILE, data_offset + start, end - start
            )
            tensor.ClearField("raw_data")
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))


def _strip_metadata(graph: onnx.GraphProto) -> None:
    """Remove the exporter's metadata, which dominates the file size and contains local paths."""
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _strip_metadata(attribute.g)
