"""Kernels on maps, which have shape (frames, channels, points). The points are padded to whole vectors."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT, broadcast, exp, load, load_scalar, maximum, reduce_max, sqrt, store
from auricle.jit import IN_PLACE, compile_kernel
from auricle.methods.neural.pinna.compiled.patches import NO_FLOOR, multiply

MAX_DECAY = 0.97
_NORM_EPSILON = 1e-5


@compile_kernel("void(f4[:, :, :], f4[:, ::1], f4[:, :, :])", **IN_PLACE)
def normalize_channels(maps: FloatArray, affine: FloatArray, output: FloatArray) -> None:
    """Write the layer normalization of `maps` to `output`. `affine` has the gains and the biases as rows."""
    channel_count = maps.shape[1]
    for frame in range(len(maps)):
        for point in range(0, maps.shape[2], LANE_COUNT):
            mean = variance = broadcast(0)
            for channel in range(channel_count):
                mean = mean + load(maps, (frame, channel, point))
            mean = mean / channel_count
            for channel in range(channel_count):
                centered = load(maps, (frame, channel, point)) - mean
                variance = variance + centered * centered
            scale = 1 / sqrt(variance / channel_count + _NORM_EPSILON)
            for channel in range(channel_count):
                normalized = (load(maps, (frame, channel, point)) - mean) * scale
                values = normalized * load_scalar(affine, (0, channel)) + load_scalar(affine, (1, channel))
                store(output, (frame, channel, point), values)


@compile_kernel("void(f4[:, :, :], f4[::1], f4[:, :, :])", **IN_PLACE)
def broadcast_maximum(maps: FloatArray, point_mask: FloatArray, output: FloatArray) -> None:
    """Fill each row of `output` with the maximum of that row of `maps` where `point_mask` is 1."""
    for frame in range(len(maps)):
        for channel in range(maps.shape[1]):
            best = broadcast(-np.inf)
            for point in range(0, maps.shape[2], LANE_COUNT):
                penalty = 1e30 * (1 - load(point_mask, (point,)))
                best = maximum(best, load(maps, (frame, channel, point)) - penalty)
            best = broadcast(reduce_max(best))
            for point in range(0, maps.shape[2], LANE_COUNT):
                store(output, (frame, channel, point), best)


@compile_kernel("void(f4[:, :, :], f4[:, ::1], f4[:, :, :])", **IN_PLACE)
def scan_gated(inputs: FloatArray, initial_state: FloatArray, output: FloatArray) -> None:
    """Write the gated average over frames to `output`. `inputs` has the gates, followed by the values."""
    channel_count = output.shape[1]
    for frame in range(len(output)):
        for channel in range(channel_count):
            for point in range(0, output.shape[2], LANE_COUNT):
                state = (
                    load(output, (frame - 1, channel, point))
                    if frame
                    else load(initial_state, (channel, point))
                )
                decay = MAX_DECAY / (1 + exp(0 - maximum(load(inputs, (frame, channel, point)), -30)))
                values = load(inputs, (frame, channel_count + channel, point))
                store(output, (frame, channel, point), values + decay * (state - values))


@compile_kernel("void(f4[:, :, :], f4[:, :, :], f4[:, :, :])", **IN_PLACE)
def apply_operator(maps: FloatArray, operator: FloatArray, output: FloatArray) -> None:
    """Write the product of `maps` and `operator`, shape (1, points, padded points), to `output`."""
    for frame in range(len(maps)):
        multiply(maps[frame, :, : operator.shape[1]], operator, output[frame : frame + 1], 0, False, NO_FLOOR)
