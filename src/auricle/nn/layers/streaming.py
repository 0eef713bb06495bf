"""State for running a network incrementally on a stream."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class StreamState:
    """State tensors that layers read and write in a fixed order.

    Args:
        previous_outputs: The `outputs` of the previous call. If empty, all state is zero.
        batch_size: Number of streams.
    """

    def __init__(self, previous_outputs: Sequence[Tensor] = (), batch_size: int = 1) -> None:
        self._inputs = list(previous_outputs)
        self.batch_size = batch_size
        self.outputs: list[Tensor] = []

    def prepend_history(self, sequence: Tensor, step_count: int) -> Tensor:
        """Prepend the last call's final `step_count` steps to `sequence` (batch, channels, steps, bins)."""
        history = self._get_input(sequence, (*sequence.shape[:2], step_count, sequence.shape[3]))
        extended = torch.cat([history, sequence], 2)
        self.outputs.append(extended[:, :, -step_count:])
        return extended

    def continue_scan(self, decay: Tensor, inputs: Tensor, commit_count: Tensor | None = None) -> Tensor:
        """Continue `linear_scan` from the previous call.

        Args:
            decay: Shape (batch x frames, rows, columns).
            inputs: The same shape.
            commit_count: Shape (1,), for a batch of one. The next call continues after this many frames; by
                default after all.
        """
        initial_state = self._get_input(inputs, (self.batch_size, *inputs.shape[1:]))
        states = linear_scan(decay, inputs, initial_state, False)
        if commit_count is not None:
            self.outputs.append(torch.cat([initial_state, states]).index_select(0, commit_count))
        else:
            self.outputs.append(states.unflatten(0, (self.batch_size, -1))[:, -1])
        return states

    def scan_backward(self, decay: Tensor, inputs: Tensor, noncausal_mask: Tensor | None = None) -> Tensor:
        """Run `linear_scan` from the last frame to the first, from a zero state. It stores no state.

        Args:
            decay: Shape (batch x frames, rows, columns).
            inputs: The same shape.
            noncausal_mask: 0 where later frames must not be used, shape (batch x frames, 1, 1).
        """
        decay = decay if noncausal_mask is None else decay * noncausal_mask
        return linear_scan(decay, inputs, inputs.new_zeros(self.batch_size, *inputs.shape[1:]), True)

    def _get_input(self, template: Tensor, shape: tuple[int, ...]) -> Tensor:
        return self._inputs[len(self.outputs)] if self._inputs else template.new_zeros(shape)


@torch.library.custom_op("auricle::linear_scan", mutates_args=())
def linear_scan(decay: Tensor, inputs: Tensor, initial_state: Tensor, reverse: bool) -> Tensor:
    """Return h[t] = `decay`[t] h[t - 1] + `inputs`[t], in the shape of `inputs`.

    Args:
        decay: Shape (batch x frames, rows, columns).
        inputs: The same shape.
        initial_state: h[-1], shape (batch, rows, columns).
        reverse: Whether to run from the last frame to the first.
    """
    states = inputs.clone(memory_format=torch.contiguous_format)
    frames = list(zip(*(part.unflatten(0, (len(initial_state), -1)).unbind(1) for part in (decay, states))))
    previous = initial_state
    for factor, state in reversed(frames) if reverse else frames:
        previous = state.addcmul_(factor, previous)
    return states


@linear_scan.register_fake
def _allocate_result(decay: Tensor, inputs: Tensor, initial_state: Tensor, reverse: bool) -> Tensor:
    return inputs.new_empty(inputs.shape)


def _save_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    decay, _, initial_state, ctx.reverse = inputs
    ctx.save_for_backward(decay, initial_state, output)


def _compute_gradients(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
    decay, initial_state, states = ctx.saved_tensors
    shape = len(initial_state), -1
    shift, first = (-1, -1) if ctx.reverse else (1, 0)
    decay = decay.unflatten(0, shape)
    next_decay = decay.roll(-shift, 1).flatten(0, 1)
    d_inputs = linear_scan(next_decay, d_states, torch.zeros_like(initial_state), not ctx.reverse)
    previous = states.unflatten(0, shape).roll(shift, 1)
    previous[:, first] = initial_state
    d_initial_state = decay[:, first] * d_inputs.unflatten(0, shape)[:, first]
    return d_inputs * previous.flatten(0, 1), d_inputs, d_initial_state, None


linear_scan.register_autograd(_compute_gradients, setup_context=_save_context)
