"""Simulated scenes as a PyTorch data set, for a training loop of one's own."""

from typing import override

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from auricle.arraytypes import BoolArray, FloatArray
from auricle.dsp.linalg import normalize
from auricle.simulation.scene import Scenes


class SceneDataset(Dataset[dict[str, Tensor]]):
    """Scenes as dictionaries of tensors, which a `DataLoader` can stack.

    Microphones and sources are zero-padded to the recipe's maximum counts. The keys are:

    - audio: At 16 kHz, shape (microphones, samples).
    - positions_m: Shape (microphones, 3).
    - has_microphone: False for padding, shape (microphones,).
    - directions: Unit vectors in the array's frame per 0.1 s, shape (sources, frames, 3).
    - active: Shape (sources, frames).
    - is_speech: Shape (sources,).

    Args:
        scenes: The scene generator.
    """

    def __init__(self, scenes: Scenes) -> None:
        self.scenes = scenes

    def __len__(self) -> int:
        return len(self.scenes)

    @override
    def __getitem__(self, index: int) -> dict[str, Tensor]:
        scene = self.scenes[range(len(self))[index]]
        microphone_count = self.scenes.max_microphone_count
        source_count = self.scenes.recipe.sources.count[1]
        return {
            "audio": _pad_rows(scene.audio.T, microphone_count).float(),
            "positions_m": _pad_rows(scene.array.positions, microphone_count).float(),
            "has_microphone": torch.arange(microphone_count) < scene.array.microphone_count,
            "directions": _pad_rows(normalize(scene.offsets_m), source_count).float(),
            "active": _pad_rows(scene.active, source_count),
            "is_speech": _pad_rows(scene.is_speech, source_count),
        }


def _pad_rows(values: FloatArray | BoolArray, row_count: int) -> Tensor:
    padding = np.zeros((row_count - len(values), *values.shape[1:]), values.dtype)
    return torch.from_numpy(np.concatenate([values, padding]))
