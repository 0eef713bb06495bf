"""CPU kernels for the selective scan of one sequence and its gradient. The inner loops run over channels.

The shapes are those of `auricle.nn.layers.scan`, without the batch axis.
"""

from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.jit import compile_kernel

_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": True, "error_model": "numpy"}
_SEGMENT_STEPS = 32  # Steps per checkpoint. The backward pass holds this many states in the CPU cache.
_f32 = np.float32


@compile_kernel(**_OPTIONS)
def _fast_exp(exponent: np.float32) -> np.float32:
    """Approximate exp(`exponent`) for a non-positive argument, in a form that vectorizes."""
    power = max(exponent * _f32(1.4426950409), _f32(-60))
    integer_part = np.floor(power + _f32(0.5))
    x = (power - integer_part) * _f32(0.6931471806)
    tail = _f32(1 / 6) + x * (_f32(1 / 24) + x * (_f32(1 / 120) + x * _f32(1 / 720)))
    scale = np.int32((np.int32(integer_part) + 127) << 23).view(np.float32)
    return (_f32(1) + x * (_f32(1) + x * (_f32(0.5) + x * tail))) * scale


@compile_kernel(**_OPTIONS)
def forward(
    step: FloatArray,
    inputs: FloatArray,
    rates: FloatArray,
    input_matrix: FloatArray,
    output_matrix: FloatArray,
    out: FloatArray,
    checkpoints: FloatArray,
) -> None:
    """Fill `out`, and `checkpoints` (segments, states, channels) with the state before each segment."""
    states, channels = rates.shape
    state = np.zeros((states, channels), np.float32)
    for t in range(len(step)):
        if t % _SEGMENT_STEPS == 0:
            checkpoints[t // _SEGMENT_STEPS] = state
        dt = step[t]
        u = inputs[t]
        y = out[t]
        y[:] = 0
        for n in range(states):
            h = state[n]
            a = rates[n]
            b = input_matrix[t, n]
            c = output_matrix[t, n]
            for i in range(channels):
                h[i] = _fast_exp(dt[i] * a[i]) * h[i] + b * u[i]
                y[i] += c * h[i]


@compile_kernel(**_OPTIONS)
def backward(
    step: FloatArray,
    inputs: FloatArray,
    rates: FloatArray,
    input_matrix: FloatArray,
    output_matrix: FloatArray,
    checkpoints: FloatArray,
    d_out: FloatArray,
    d_step: FloatArray,
    d_inputs: FloatArray,
    d_rates: FloatArray,
    d_input_matrix: FloatArray,
    d_output_matrix: FloatArray,
) -> None:
    """Accumulate gradients into the last five arguments, recomputing the states from `checkpoints`."""
    states, channels = rates.shape
    d_state = np.zeros((states, channels), np.float32)
    history = np.empty((_SEGMENT_STEPS + 1, channels), np.float32)
    decays = np.empty((_SEGMENT_STEPS, channels), np.float32)
    for segment in range(len(checkpoints) - 1, -1, -1):
        start = segment * _SEGMENT_STEPS
        count = min(_SEGMENT_STEPS, len(step) - start)
        for n in range(states):
            a = rates[n]
            d_a = d_rates[n]
            g = d_state[n]
            history[0] = checkpoints[segment, n]
            for k in range(count):
                t = start + k
                dt = step[t]
                u = inputs[t]
                b = input_matrix[t, n]
                before = history[k]
                after = history[k + 1]
                decay = decays[k]
                for i in range(channels):
                    decay[i] = _fast_exp(dt[i] * a[i])
                for i in range(channels):
                    after[i] = decay[i] * before[i] + b * u[i]
            for k in range(count - 1, -1, -1):
                t = start + k
                dt = step[t]
                u = inputs[t]
                dy = d_out[t]
                d_dt = d_step[t]
                d_u = d_inputs[t]
                b = input_matrix[t, n]
                c = output_matrix[t, n]
                before = history[k]
                after = history[k + 1]
                decay = decays[k]
                d_b = _f32(0)
                d_c = d_b
                for i in range(channels):
                    g[i] += c * dy[i]
                    d_c += dy[i] * after[i]
                    d_b += g[i] * u[i]
                for i in range(channels):
                    d_u[i] += g[i] * b
                    g[i] *= decay[i]
                for i in range(channels):
                    d_dt[i] += g[i] * before[i] * a[i]
                for i in range(channels):
                    d_a[i] += g[i] * before[i] * dt[i]
                d_input_matrix[t, n] = d_b
                d_output_matrix[t, n] = d_c


def count_segments(step_count: int) -> int:
    """Return the number of checkpoints for `step_count` steps."""
    return (step_count + _SEGMENT_STEPS - 1) // _SEGMENT_STEPS
