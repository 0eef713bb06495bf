"""The layers of `auricle.nn.models.pinna.layers`, on preallocated buffers."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import allocate
from auricle.features.bands import BAND_COUNT, STEPS_PER_FRAME
from auricle.methods.neural.pinna.compiled import maps as map_kernels
from auricle.methods.neural.pinna.compiled import patches
from auricle.methods.neural.pinna.compiled.front_end import FrontEnd
from auricle.methods.neural.pinna.compiled.patches import NO_FLOOR, multiply

MID_STEPS = STEPS_PER_FRAME // 2
MID_BANDS = BAND_COUNT // 2
_CONTEXT_GROUPS = MID_BANDS // MID_STEPS


class Weights:
    """A network's tensors by name. The kernels trust the shapes, so every accessor fixes them."""

    def __init__(self, tensors: dict[str, FloatArray]) -> None:
        self._tensors = tensors

    def get_matrix(self, name: str, output_count: int, input_count: int) -> FloatArray:
        """Return the layer `name` as a matrix for `multiply`, with its inputs ordered by tap and channel."""
        weight = np.moveaxis(self._tensors[f"{name}.weight"], 1, -1).reshape(output_count, input_count)
        return np.column_stack([weight, self._tensors[f"{name}.bias"]])

    def get_affine(self, name: str, channel_count: int) -> FloatArray:
        """Return the gains and biases of the normalization `name`, shape (2, channel_count)."""
        return np.stack(
            [self._tensors[f"{name}.{part}"].reshape(channel_count) for part in ("weight", "bias")]
        )


class Convolution:
    """A `CausalConv` with the history of its input, or for a `lag` of 0 a pointwise convolution.

    Args:
        weights: The network's weights.
        name: The layer's name.
        source: The buffer that it reads.
        output: The buffer that it writes.
        lag: In steps.
        floor: Applied to the input.
    """

    def __init__(
        self,
        weights: Weights,
        name: str,
        source: FloatArray,
        output: FloatArray,
        lag: int,
        floor: float = 0.0,
    ) -> None:
        step_count, channel_count, band_count = source.shape
        self.matrix = weights.get_matrix(name, output.shape[1], (6 if lag else 1) * channel_count)
        self._history = allocate(lag + step_count, channel_count, band_count + 2 * min(lag, 2))
        self._source = source
        self._output = output
        self._lag = lag
        self._floor = floor

    def apply(self) -> None:
        """Process the next frame. The layer is residual if its source is its output."""
        patches.append_steps(self._source, self._history, self._floor)
        multiply(self.matrix, self._history, self._output, self._lag, self._source is self._output, NO_FLOOR)


class ContextBlock:
    """See the PyTorch layer, which has `channels` and updates the buffer `mid`."""

    def __init__(self, weights: Weights, mid: FloatArray, channels: int) -> None:
        def get_transposed(name: str, output_count: int, input_count: int) -> tuple[FloatArray, FloatArray]:
            matrix = weights.get_matrix(f"context.{name}", output_count, input_count).T.copy()
            return matrix[:-1], matrix[-1]

        mid_channels = mid.shape[1]
        # Shape (groups, steps, bands in the group, channels).
        self._groups = mid.reshape(MID_STEPS, mid_channels, _CONTEXT_GROUPS, -1).transpose(2, 0, 3, 1)
        self._mid = mid
        self._down = get_transposed("down", channels, self._groups[0].size)
        self._affine = weights.get_affine("context.norm", channels)
        self._recurrent = get_transposed("recurrent", 2 * channels, channels)
        self._full_band = get_transposed("full_band", channels, _CONTEXT_GROUPS * channels)
        self._hidden = get_transposed("hidden", channels, 3 * channels)
        self._up = get_transposed("up", MID_STEPS * mid_channels, channels)
        self._joined = allocate(_CONTEXT_GROUPS, 3, channels)  # The tokens, the memory and the summary.

    def apply(self) -> FloatArray:
        """Process the next frame, and return its summary, shape (channels,)."""
        tokens = _apply_linear(
            self._down, np.maximum(self._groups, 0, order="C").reshape(_CONTEXT_GROUPS, -1)
        )
        channels = tokens.shape[1]
        tokens -= tokens.sum(axis=1, keepdims=True) / channels
        tokens *= self._affine[0] / np.sqrt(np.vecdot(tokens, tokens)[:, None] / channels + 1e-5)
        tokens += self._affine[1]
        gated = _apply_linear(self._recurrent, tokens)
        values = gated[:, channels:]
        decay = (map_kernels.MAX_DECAY / 2) * (1 + np.tanh(0.5 * gated[:, :channels]))
        memory = values + decay * (self._joined[:, 1] - values)
        summary = np.maximum(_apply_linear(self._full_band, (tokens + memory).ravel()), 0)
        self._joined[:, 0] = tokens
        self._joined[:, 1] = memory
        self._joined[:, 2] = summary
        hidden = np.maximum(_apply_linear(self._hidden, self._joined.reshape(_CONTEXT_GROUPS, -1)), 0)
        self._mid += _apply_linear(self._up, hidden).reshape(MID_BANDS, -1).T.copy()
        return summary


class MaskedPooling:
    """See the PyTorch layer `name`, which reads the buffers `fine` and `mid` and updates `fine`."""

    def __init__(
        self,
        weights: Weights,
        name: str,
        fine: FloatArray,
        mid: FloatArray,
        front_end: FrontEnd,
        mask_count: int,
        map_channels: int,
    ) -> None:
        self._fine = fine
        self._front_end = front_end
        self._blocks = allocate(MID_STEPS, 4 * fine.shape[1], MID_BANDS)
        self._masks = allocate(STEPS_PER_FRAME, 2 * mask_count, BAND_COUNT)
        self._totals = allocate(2 * mask_count)
        self._sums = allocate(1, 6 * mask_count, len(front_end.point_mask))
        self._point_count = int(front_end.point_mask.sum())
        self._up = Convolution(weights, f"{name}.up", mid, self._blocks, 0)
        self._refine = Convolution(weights, f"{name}.refine", fine, fine, 1)
        self._predict_masks = Convolution(weights, f"{name}.masks", fine, self._masks, 0)
        self._predict_masks.matrix[:, -1] -= 2
        sums = weights.get_matrix(f"{name}.sums", map_channels, 4 * mask_count)
        totals = weights.get_matrix(f"{name}.totals", map_channels, 2 * mask_count)
        totals[:, -1] += sums[:, -1]
        self._matrix = np.hstack([sums[:, :-1], totals])

    def apply(self, maps: FloatArray) -> None:
        """Process the next frame, and add the result to `maps`, shape (1, channels, padded points)."""
        self._up.apply()
        patches.exchange_resolution(self._fine, self._blocks, True)
        self._refine.apply()
        self._predict_masks.apply()
        patches.activate_masks(self._masks, self._front_end.valid_mask, self._totals)
        patches.sum_under_masks(self._masks, self._front_end.pseudospectra, self._sums)
        patches.normalize_sums(self._sums[0], self._totals, self._point_count)
        multiply(self._matrix, self._sums, maps, 0, True, NO_FLOOR)


class MapBlock:
    """See the PyTorch layer `name`.

    Args:
        weights: The network's weights.
        name: The layer's name.
        channels: Of the maps.
        operators: The mesh's operators, shape (4, points, padded points).
        point_mask: See `FrontEnd`.
        bidirectional: Whether a second recurrence runs against time.
    """

    def __init__(
        self,
        weights: Weights,
        name: str,
        channels: int,
        operators: FloatArray,
        point_mask: FloatArray,
        bidirectional: bool,
    ) -> None:
        state_width = channels // 2
        self._edges = np.cumsum([0, channels // 4, *[channels // 8] * 4]).tolist()
        self._projected_count = self._edges[-1] + 2 * state_width * (1 + bidirectional)
        self._mixed_count = channels + self._edges[-1] + state_width * (1 + bidirectional)
        self._affine = weights.get_affine(f"{name}.norm", channels)
        self._project = weights.get_matrix(f"{name}.project", self._projected_count, channels)
        self._hidden = weights.get_matrix(f"{name}.hidden", 2 * channels, self._mixed_count)
        self._output = weights.get_matrix(f"{name}.output", channels, 2 * channels)
        self._operators = operators[:, None]
        self._point_mask = point_mask
        self._bidirectional = bidirectional
        self._state = allocate(state_width, len(point_mask))
        self._zero_state = allocate(state_width, len(point_mask))

    def apply(self, maps: FloatArray, scratch: FloatArray, commit_count: int) -> None:
        """Update `maps` in place, and store the state as it is after `commit_count` frames.

        `scratch` has shape (2, frames, 3 x channels, padded points).
        """
        frame_count, channels, _ = maps.shape
        state_width = len(self._state)
        edges = self._edges
        projected = scratch[0, :frame_count, : self._projected_count]
        mixed = scratch[1, :frame_count, : self._mixed_count]
        map_kernels.normalize_channels(maps, self._affine, mixed)
        multiply(self._project, mixed[:, :channels], projected, 0, False, NO_FLOOR)
        start = channels + edges[5] - edges[4]
        map_kernels.broadcast_maximum(
            projected[:, edges[4] : edges[5]], self._point_mask, mixed[:, channels:]
        )
        for operator, first, last in zip(self._operators, edges, edges[1:]):
            map_kernels.apply_operator(
                projected[:, first:last], operator, mixed[:, start + first : start + last]
            )
        start += edges[4]
        forward = mixed[:, start : start + state_width]
        map_kernels.scan_gated(projected[:, edges[5] :], self._state, forward)
        if commit_count:
            self._state[:] = forward[commit_count - 1]
        if self._bidirectional:
            reverse_inputs = projected[::-1, edges[5] + 2 * state_width :]
            map_kernels.scan_gated(reverse_inputs, self._zero_state, mixed[::-1, start + state_width :])
        hidden = scratch[0, :frame_count, : 2 * channels]
        multiply(self._hidden, mixed, hidden, 0, False, 0.0)
        multiply(self._output, hidden, maps, 0, True, NO_FLOOR)


def _apply_linear(layer: tuple[FloatArray, FloatArray], inputs: FloatArray) -> FloatArray:
    return inputs @ layer[0] + layer[1]
