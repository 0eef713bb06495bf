"""Mamba's selective scan.

h[t] = exp(step[t] rates) h[t-1] + input_matrix[t] inputs[t], and out[t] = output_matrix[t] . h[t].

`step` (non-negative), `inputs` and `out` have shape (batch, time, channels). `rates` (non-positive) has shape
(states, channels). `input_matrix` and `output_matrix` have shape (batch, time, states).
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from auricle.nn.layers import scan_kernels


def selective_scan(
    step: Tensor, inputs: Tensor, rates: Tensor, input_matrix: Tensor, output_matrix: Tensor
) -> Tensor:
    """Run the scan in single precision, with the fastest implementation for the device."""
    operands = [tensor.float().contiguous() for tensor in (step, inputs, rates, input_matrix, output_matrix)]
    if step.device.type == "cpu":
        return fused_scan(*operands)[0]
    with torch.autocast(step.device.type, enabled=False):
        return checkpoint(chunked_scan, *operands, use_reentrant=False)


def chunked_scan(
    step: Tensor, inputs: Tensor, rates: Tensor, input_matrix: Tensor, output_matrix: Tensor
) -> Tensor:
    """Run the scan with tensor operations on any device, in about 2 sqrt(time) sequential steps."""
    time = step.shape[1]
    chunk_size = math.isqrt(time)
    step, inputs, input_matrix, output_matrix = (
        functional.pad(tensor, (0, 0, 0, -time % chunk_size)).unflatten(1, (-1, chunk_size))
        for tensor in (step, inputs, input_matrix, output_matrix)
    )
    decays = torch.exp(step[..., None, :] * rates)
    increments = input_matrix[..., None] * inputs[..., None, :]
    local_states = [torch.zeros_like(increments[:, :, 0])]  # The states if each chunk started from zero.
    for decay, increment in zip(decays.unbind(2), increments.unbind(2)):
        local_states.append(torch.addcmul(increment, decay, local_states[-1]))
    # Applies to each chunk's initial state.
    cumulative_decay = torch.exp(step.cumsum(2)[..., None, :] * rates)
    starts = [torch.zeros_like(local_states[0][:, 0])]
    for decay, end in zip(cumulative_decay[:, :-1, -1].unbind(1), local_states[-1].unbind(1)):
        starts.append(torch.addcmul(end, decay, starts[-1]))
    states = torch.addcmul(
        torch.stack(local_states[1:], 2), cumulative_decay, torch.stack(starts, 1)[:, :, None]
    )
    return (output_matrix[..., None, :] @ states).flatten(1, 3)[:, :time]


@torch.library.custom_op("auricle::fused_scan", mutates_args=(), device_types="cpu")
def fused_scan(
    step: Tensor, inputs: Tensor, rates: Tensor, input_matrix: Tensor, output_matrix: Tensor
) -> tuple[Tensor, Tensor]:
    """Run the scan on the CPU. Return the output, and the checkpointed states for the backward pass."""
    out, checkpoints = _allocate_results(step, inputs, rates, input_matrix, output_matrix)
    _map_over_batch(
        scan_kernels.forward,
        step,
        inputs,
        rates.expand(len(step), -1, -1),
        input_matrix,
        output_matrix,
        out,
        checkpoints,
    )
    return out, checkpoints


@fused_scan.register_fake
def _allocate_results(
    step: Tensor, inputs: Tensor, rates: Tensor, input_matrix: Tensor, output_matrix: Tensor
) -> tuple[Tensor, Tensor]:
    batch, time, _ = step.shape
    return torch.empty_like(step), step.new_empty(batch, scan_kernels.count_segments(time), *rates.shape)


def _save_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[1])


def _compute_gradients(ctx: Any, d_out: Tensor, _: Tensor) -> tuple[Tensor, ...]:
    step, inputs, rates, input_matrix, output_matrix, checkpoints = ctx.saved_tensors
    operands = step, inputs, rates.expand(len(step), -1, -1), input_matrix, output_matrix
    results = [tensor.new_zeros(tensor.shape) for tensor in operands]
    d_step, d_inputs, d_rates, d_input_matrix, d_output_matrix = results
    _map_over_batch(scan_kernels.backward, *operands, checkpoints, d_out.contiguous(), *results)
    return d_step, d_inputs, d_rates.sum(0), d_input_matrix, d_output_matrix


fused_scan.register_autograd(_compute_gradients, setup_context=_save_context)


def _map_over_batch(kernel: Callable[..., None], *batches: Tensor) -> None:
    """Run `kernel` on each item of `batches`, with PyTorch's number of threads."""
    thread_count = torch.get_num_threads()
    with ThreadPoolExecutor(thread_count) as pool:
        list(
            (pool.map if thread_count > 1 else map)(kernel, *(tensor.detach().numpy() for tensor in batches))
        )
