"""Inference with the separator's mask network."""

import os

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.errors import InputError
from auricle.features.beams import BeamExtractor
from auricle.methods.neural.sessions import open_session
from auricle.model_store import find_model
from auricle.separation.tiles import from_real_tiles, to_real_tiles

DEFAULT_MASKS = "separator"
_STEPS_PER_CALL = 64  # Keeps the intermediate tensors in the cache.
_CONTEXT_STEPS = 4  # The receptive field on each side.


class MaskNetwork:
    """A `MaskFunction` that runs the model `spec`: the shipped one, or a model directory."""

    def __init__(self, spec: str | os.PathLike[str]) -> None:
        model = find_model(spec)
        if not (model and isinstance(model.description.input, BeamExtractor)):
            raise InputError(f"masks must be a directory that `auricle train separator` wrote, got {spec}")
        self._session = open_session(model, 1)

    def __call__(self, features: FloatArray, activity: FloatArray) -> FloatArray:
        """Run the network where a source has `activity`; see `MaskFunction`."""
        tile_count, step_count, source_count = features.shape[:3]
        first_step = step_count - len(activity)
        outputs = np.zeros((tile_count, step_count, source_count, 3, features.shape[-1]), np.float32)
        for start in range(first_step, step_count, _STEPS_PER_CALL):
            steps = slice(max(start - _CONTEXT_STEPS, 0), start + _STEPS_PER_CALL + _CONTEXT_STEPS)
            kept = slice(start - steps.start, start - steps.start + _STEPS_PER_CALL)
            is_active = (activity[start - first_step :][:_STEPS_PER_CALL, :-1] == 1).any(axis=0)
            for source in np.flatnonzero(is_active):
                inputs = from_real_tiles(features[:, steps, source])[None]
                masks = self._session.run(None, {"features": inputs})[0][0, kept]
                outputs[:, start : start + _STEPS_PER_CALL, source] = to_real_tiles(masks)
        return outputs[:, first_step:]
