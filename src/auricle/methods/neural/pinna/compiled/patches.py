"""Kernels on one frame's patches, which have shape (steps, channels, bands).

A weight matrix has shape (outputs, inputs), with an optional last column of biases. Point counts are padded
to whole vectors.
"""

import math

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import LANE_COUNT, broadcast, exp, load, load_scalar, maximum, reduce_sum, store
from auricle.jit import IN_PLACE, compile_kernel

NO_FLOOR = -np.inf


@compile_kernel("void(f4[:, :], f4[:, :, :], f4[:, :, :], i8, b1, f8)", **IN_PLACE)
def multiply(
    weights: FloatArray, source: FloatArray, output: FloatArray, lag: int, accumulate: bool, floor: float
) -> None:
    """Compute output[n] = max(weights @ source[n], floor), in register tiles of four rows.

    Args:
        weights: For a convolution, the inputs are ordered by step tap, band tap and channel.
        source: Shape (n + lag, channels, columns + padding).
        output: Shape (n, outputs, columns).
        lag: If positive, the product is that of a `CausalConv` with this lag.
        accumulate: Whether to add to `output`.
        floor: 0 for a ReLU, or NO_FLOOR.
    """
    channel_count = source.shape[1]
    tap_count = 6 if lag else 1
    bias_column = tap_count * channel_count
    last_row = len(weights) - 1
    for index in range(len(output)):
        for column in range(0, output.shape[2], LANE_COUNT):
            for row0 in range(0, len(weights), 4):
                row1 = row0 + (row0 < last_row)  # An incomplete tile repeats its last row.
                row2 = row1 + (row1 < last_row)
                row3 = row2 + (row2 < last_row)
                sum0 = sum1 = sum2 = sum3 = broadcast(0)
                if accumulate:
                    sum0 = load(output, (index, row0, column))
                    sum1 = load(output, (index, row1, column))
                    sum2 = load(output, (index, row2, column))
                    sum3 = load(output, (index, row3, column))
                if weights.shape[1] > bias_column:
                    sum0 = sum0 + load_scalar(weights, (row0, bias_column))
                    sum1 = sum1 + load_scalar(weights, (row1, bias_column))
                    sum2 = sum2 + load_scalar(weights, (row2, bias_column))
                    sum3 = sum3 + load_scalar(weights, (row3, bias_column))
                for tap in range(tap_count):
                    is_current = tap > 2
                    tap_index = index + is_current * lag
                    tap_column = column + (tap - 3 * is_current) * (1 + (lag > 1))
                    for channel in range(channel_count):
                        values = load(source, (tap_index, channel, tap_column))
                        weight_column = tap * channel_count + channel
                        sum0 = sum0 + values * load_scalar(weights, (row0, weight_column))
                        sum1 = sum1 + values * load_scalar(weights, (row1, weight_column))
                        sum2 = sum2 + values * load_scalar(weights, (row2, weight_column))
                        sum3 = sum3 + values * load_scalar(weights, (row3, weight_column))
                store(output, (index, row0, column), maximum(sum0, floor))
                store(output, (index, row1, column), maximum(sum1, floor))
                store(output, (index, row2, column), maximum(sum2, floor))
                store(output, (index, row3, column), maximum(sum3, floor))


@compile_kernel("void(f4[:, :, :], f4[:, :, :], f8)", **IN_PLACE)
def append_steps(source: FloatArray, history: FloatArray, floor: float) -> None:
    """Shift max(`source`, `floor`) into `history`, which has extra leading steps and symmetric padding."""
    lag = len(history) - len(source)
    padding = (history.shape[2] - source.shape[2]) // 2
    for step in range(len(history)):
        for channel in range(source.shape[1]):
            for band in range(0, source.shape[2], LANE_COUNT):
                if step < lag:
                    values = load(history, (step + len(source), channel, padding + band))
                else:
                    values = maximum(load(source, (step - lag, channel, band)), floor)
                store(history, (step, channel, padding + band), values)


@compile_kernel("void(f4[:, :, ::1], f4[:, :, ::1], b1)", **IN_PLACE)
def exchange_resolution(fine: FloatArray, blocks: FloatArray, upsample: bool) -> None:
    """Add `blocks` to `fine` if `upsample` is set, and otherwise write ReLU(`fine`) to `blocks`.

    `blocks` holds each 2 x 2 block of patches in its channels, ordered by step, band and channel.
    """
    channel_count = fine.shape[1]
    for step in range(len(fine)):
        for channel in range(channel_count):
            row = fine[step, channel]
            even = blocks[step // 2, 2 * (step % 2) * channel_count + channel]
            odd = blocks[step // 2, (2 * (step % 2) + 1) * channel_count + channel]
            if upsample:
                for band in range(len(even)):
                    row[2 * band] += even[band]
                    row[2 * band + 1] += odd[band]
            else:
                for band in range(len(even)):
                    even[band] = max(row[2 * band], np.float32(0))
                    odd[band] = max(row[2 * band + 1], np.float32(0))


@compile_kernel("void(f4[:, :, ::1], f4[:, ::1], f4[::1])", **IN_PLACE)
def activate_masks(masks: FloatArray, valid_mask: FloatArray, totals: FloatArray) -> None:
    """Apply the sigmoid and `valid_mask` (steps, bands) to `masks`, and write each mask's sum to `totals`."""
    for mask in range(masks.shape[1]):
        total = broadcast(0)
        for step in range(len(masks)):
            for band in range(0, masks.shape[2], LANE_COUNT):
                odds = exp(0 - maximum(load(masks, (step, mask, band)), -30))
                values = load(valid_mask, (step, band)) / (1 + odds)
                store(masks, (step, mask, band), values)
                total = total + values
        totals[mask] = reduce_sum(total)


@compile_kernel("void(f4[:, ::1], f4[::1], i8)", **IN_PLACE)
def normalize_sums(sums: FloatArray, totals: FloatArray, point_count: int) -> None:
    """Complete `pool_pseudospectra` in `sums` (3 x masks, points), whose first third holds the raw sums."""
    mask_count = len(totals)
    for mask in range(mask_count):
        mean = np.float32(0)
        for point in range(point_count):
            mean += sums[mask, point]
        total = totals[mask] + 0.2
        log_total = broadcast(0.5 * math.log(total) - 1)
        for point in range(0, sums.shape[1], LANE_COUNT):
            centered = load(sums, (mask, point)) - mean / point_count
            store(sums, (mask, point), centered * (6 / total))
            store(sums, (mask_count + mask, point), centered * (2 / math.sqrt(total)))
            store(sums, (2 * mask_count + mask, point), log_total)


@compile_kernel("void(f4[:, ::1], f4[:, :, :, ::1], f4[:, :, ::1])", **IN_PLACE)
def project_counts(counts: FloatArray, pseudospectra: FloatArray, output: FloatArray) -> None:
    """Write the inner products of four maps `counts` with `pseudospectra` (2, steps, bands, points)."""
    for view in range(2):
        for step in range(len(output)):
            for band in range(output.shape[2]):
                sum0 = sum1 = sum2 = sum3 = broadcast(0)
                for point in range(0, counts.shape[1], LANE_COUNT):
                    values = load(pseudospectra, (view, step, band, point))
                    sum0 = sum0 + values * load(counts, (0, point))
                    sum1 = sum1 + values * load(counts, (1, point))
                    sum2 = sum2 + values * load(counts, (2, point))
                    sum3 = sum3 + values * load(counts, (3, point))
                output[step, 4 * view, band] = reduce_sum(sum0)
                output[step, 4 * view + 1, band] = reduce_sum(sum1)
                output[step, 4 * view + 2, band] = reduce_sum(sum2)
                output[step, 4 * view + 3, band] = reduce_sum(sum3)


@compile_kernel("void(f4[:, :, :], f4[:, :, :, :], f4[:, :, :])", **IN_PLACE)
def sum_under_masks(masks: FloatArray, pseudospectra: FloatArray, sums: FloatArray) -> None:
    """Sum each of the two `pseudospectra` under its half of `masks`, into the first rows of `sums`."""
    count = masks.shape[1] // 2
    for view in range(2):
        rows = slice(view * count, (view + 1) * count)
        for step in range(len(masks)):
            multiply(
                masks[step, rows], pseudospectra[view, step : step + 1], sums[:, rows], 0, step > 0, NO_FLOOR
            )
