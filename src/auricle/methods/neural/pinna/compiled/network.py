"""The network of `auricle.nn.models.pinna.network`, on a stream."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.simd import allocate, pad_points
from auricle.errors import InputError
from auricle.features.bands import BAND_COUNT, STEPS_PER_FRAME
from auricle.methods.neural.pinna.compiled import patches
from auricle.methods.neural.pinna.compiled.front_end import FrontEnd
from auricle.methods.neural.pinna.compiled.layers import (
    MID_BANDS,
    MID_STEPS,
    ContextBlock,
    Convolution,
    MapBlock,
    MaskedPooling,
    Weights,
)
from auricle.methods.neural.pinna.compiled.patches import NO_FLOOR, multiply
from auricle.model_store import Model, read_weights

_EARLY_MAP_COUNT = 4


class CompiledNetwork:
    """A `MapStream` that encodes one frame at a time, so that its data stays in the processor's cache.

    Args:
        model: A trained Pinna.
        constants: From `SteeredExtractor.compute_constants`.
        max_frames: Maximum frames that are encoded but not decided.

    Raises:
        InputError: The weights do not match the model's configuration.
    """

    def __init__(self, model: Model, constants: dict[str, FloatArray], max_frames: int) -> None:
        try:
            self._build(Weights(read_weights(model)), model.config, constants, max_frames)
        except KeyError, ValueError, TypeError:
            raise InputError(f"the weights of {model.name} do not match its config; copy it again") from None

    def _build(
        self, weights: Weights, config: dict[str, int], constants: dict[str, FloatArray], max_frames: int
    ) -> None:
        traits = constants["traits"]
        channels = config["map_channels"]
        self._point_count = traits.shape[1]
        self._front_end = FrontEnd(constants["beams"].shape[1] - 1, self._point_count)
        self.set_constants(constants)
        point_mask = self._front_end.point_mask
        operators = pad_points(constants["operators"])
        fine = allocate(STEPS_PER_FRAME, config["fine_channels"], BAND_COUNT)
        mid = allocate(MID_STEPS, config["mid_channels"], MID_BANDS)
        self._fine = fine
        self._mid = mid
        self._blocks = allocate(MID_STEPS, 4 * fine.shape[1], MID_BANDS)
        self._explained = allocate(STEPS_PER_FRAME, 2 * _EARLY_MAP_COUNT, BAND_COUNT)
        self._early_maps = allocate(1, _EARLY_MAP_COUNT, len(point_mask))
        self._pending = allocate(max_frames, channels, len(point_mask))
        self._pending_count = 0
        self._joined = allocate(max_frames, channels, len(point_mask))
        self._scratch = allocate(2, max_frames, 3 * channels, len(point_mask))

        def build_layers(name: str, count: int) -> list[Convolution]:
            return [Convolution(weights, f"{name}.{depth}", mid, mid, 2**depth) for depth in range(count)]

        def build_blocks(name: str, bidirectional: bool) -> list[MapBlock]:
            names = (f"{name}.{index}" for index in range(config[name]))
            return [MapBlock(weights, name, channels, operators, point_mask, bidirectional) for name in names]

        self._stem = Convolution(weights, "stem", self._front_end.feature_maps, fine, 1, NO_FLOOR)
        self._first_down, self._second_down = (
            weights.get_matrix(name, mid.shape[1], 4 * fine.shape[1])
            for name in ("first_down", "second_down")
        )
        self._first_layers = build_layers("first_layers", config["first_pass_layers"])
        self._second_layers = build_layers("second_layers", config["second_pass_layers"])
        self._context = ContextBlock(weights, mid, config["context_channels"])
        self._first_sum, self._second_sum = (
            MaskedPooling(weights, name, fine, mid, self._front_end, config["mask_count"], channels)
            for name in ("first_sum", "second_sum")
        )
        point_features = np.vstack([8 * traits[:1], traits[3:], np.ones_like(traits[:1])])
        embed_context = weights.get_matrix("embed_context", channels, config["context_channels"])
        self._embed_context = embed_context[:, :-1].copy()
        self._point_embedding = pad_points(
            weights.get_matrix("embed_points", channels, 4) @ point_features + embed_context[:, -1:]
        )
        self._causal_blocks = build_blocks("causal_blocks", False)
        self._bidirectional_blocks = build_blocks("bidirectional_blocks", True)
        self._probes = weights.get_matrix("probes", _EARLY_MAP_COUNT, channels)
        self._embed_probes = weights.get_matrix("embed_probes", fine.shape[1], 2 * _EARLY_MAP_COUNT)
        self._embed_probes[:, -1] += self._embed_probes[:, :-1].sum(axis=1)  # Adds 1 to each input.
        self._join = weights.get_matrix("join", channels, 2 * channels)
        self._head = weights.get_matrix("head", 2, channels)

    def set_constants(self, constants: dict[str, FloatArray]) -> None:
        """See `MapStream.set_constants`."""
        self._front_end.set_steering(constants["beams"], constants["bands"])

    def process(self, features: FloatArray, output_count: int) -> tuple[FloatArray, FloatArray | None]:
        """See `MapStream.process`."""
        for frame in features.view(np.complex64).reshape(-1, STEPS_PER_FRAME, *features.shape[1:3]):
            self._front_end.update(frame)
            self._encode(self._pending[self._pending_count][None])
            self._pending_count += 1
        outputs = self._decode(output_count)[:, :, : self._point_count]
        self._pending_count -= output_count
        self._pending[: self._pending_count] = self._pending[
            output_count : output_count + self._pending_count
        ]
        probabilities = 1 + np.tanh(0.5 * outputs[:, 1])
        return _to_counts(outputs[:, 0]), 0.5 * probabilities

    def _encode(self, maps: FloatArray) -> None:
        self._stem.apply()
        patches.exchange_resolution(self._fine, self._blocks, False)
        multiply(self._first_down, self._blocks, self._mid, 0, False, NO_FLOOR)
        for layer in self._first_layers[:-1]:
            layer.apply()
        summary = self._context.apply()
        self._first_layers[-1].apply()
        np.add(self._point_embedding, (self._embed_context @ summary)[:, None], out=maps[0])
        self._first_sum.apply(maps)
        for block in self._causal_blocks:
            block.apply(maps, self._scratch, 1)
        multiply(self._probes, maps, self._early_maps, 0, False, -20.0)

        explained = self._explained
        patches.project_counts(_to_counts(self._early_maps[0]), self._front_end.pseudospectra, explained)
        explained += 0.02
        multiply(self._embed_probes, np.log(explained, out=explained), self._fine, 0, True, NO_FLOOR)
        patches.exchange_resolution(self._fine, self._blocks, False)
        multiply(self._second_down, self._blocks, self._mid, 0, True, NO_FLOOR)
        for layer in self._second_layers:
            layer.apply()
        self._second_sum.apply(maps)

    def _decode(self, output_count: int) -> FloatArray:
        """Return the head's logits for the first `output_count` pending frames."""
        frame_count = self._pending_count - 1 if output_count else 0
        _, channels, padded_count = self._pending.shape
        maps = self._joined[:frame_count]
        # Consecutive frames are adjacent in memory, so each row of this view is a frame and its successor.
        pairs = np.ndarray(
            (frame_count, 2 * channels, padded_count), np.float32, self._pending, 0, self._pending.strides
        )
        multiply(self._join, pairs, maps, 0, False, NO_FLOOR)
        for block in self._bidirectional_blocks:
            block.apply(maps, self._scratch, output_count)
        logits = self._scratch[0, :output_count, :2]
        multiply(self._head, maps, logits, 0, False, -60.0)
        return logits


def _to_counts(logits: FloatArray) -> FloatArray:
    """Return the exponential of `limit_log_counts`, which is a scaled sigmoid."""
    return 1 / (np.exp(-logits) + np.float32(np.exp(-1)))
