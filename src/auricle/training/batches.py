"""An infinite stream of batches. Simulation is slower than a GPU, so clips are cached and reused."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from auricle.arraytypes import FloatArray
from auricle.errors import InputError
from auricle.features.mesh import Mesh
from auricle.training.clips import Clip
from auricle.training.plan import Plan

_BAND_LIMIT_PROBABILITY = 0.08
_COLORING_DB = 4.0


class Batch(NamedTuple):
    """Crops that a network processes in one call: the fields of `Clip` with a leading batch axis."""

    features: Tensor
    targets: Tensor
    constants: dict[str, Tensor]
    mesh: Mesh | None = None
    is_speech: Tensor | None = None

    @classmethod
    def from_clips(cls, crops: list[Clip]) -> Batch:
        """Stack `crops`, which must have the same mesh."""
        constants = {
            name: _stack_padded([crop.constants[name] for crop in crops]) for name in crops[0].constants
        }
        features, targets, *_ = zip(*crops)
        speech_labels = [crop.is_speech for crop in crops if crop.is_speech is not None]
        is_speech = _stack_padded(speech_labels) if speech_labels else None
        return cls(_stack_padded(features), _stack_padded(targets), constants, crops[0].mesh, is_speech)

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Batch:
        """Return the batch with its tensors on `device`. Fabric's `to_device` calls this."""
        move = partial(Tensor.to, device=device, non_blocking=non_blocking)
        constants = {name: move(tensor) for name, tensor in self.constants.items()}
        is_speech = None if self.is_speech is None else move(self.is_speech)
        return Batch(move(self.features), move(self.targets), constants, self.mesh, is_speech)


def _stack_padded(arrays: Sequence[FloatArray]) -> Tensor:
    """Stack `arrays`, zero-padding those of arrays with fewer microphones."""
    stack = np.zeros((len(arrays), *np.max([array.shape for array in arrays], axis=0)), np.float32)
    for target, array in zip(stack, arrays):
        target[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stack)


def _group_into_batches(crops: Iterable[Clip]) -> list[Batch]:
    """Split `crops` by mesh, because maps with different points cannot be stacked."""
    crops_by_mesh = defaultdict(list)
    for crop in crops:
        crops_by_mesh[crop.mesh].append(crop)
    return [Batch.from_clips(group) for group in crops_by_mesh.values()]


class BatchStream(IterableDataset[list[Batch] | InputError]):
    """Yields one step's batches at a time.

    Each worker of each device has its own shard of the clips, and makes shuffled passes over a window of it.
    If the shard is larger than the window, the window advances with each pass.

    Args:
        plan: Provides the clips and the training configuration.
        cache_size: Maximum cached clips per worker.
        rank: Index of this device.
        world_size: Number of devices.
        first_step: The step at which to resume.
    """

    def __init__(self, plan: Plan, cache_size: int, rank: int, world_size: int, first_step: int) -> None:
        # Copy only these fields, because a network from a user's file cannot be pickled for a worker.
        self._clips = plan.train
        self._extractor = plan.input
        self._config = plan.schedule
        self._seed = plan.request.seed
        self._crop_frames = plan.crop_frames
        self._per_frame = plan.per_frame
        self._cache_size = cache_size
        self._rank = rank
        self._world_size = world_size
        self._first_step = first_step

    def __iter__(self) -> Iterator[list[Batch] | InputError]:
        info = get_worker_info()
        worker, worker_count = (info.id, info.num_workers) if info else (0, 1)
        shard = self._rank * worker_count + worker
        shard_count = self._world_size * worker_count
        clip_indices = range(shard % len(self._clips), len(self._clips), shard_count)
        crops = self._generate_crops(
            clip_indices, shard, self._first_step // worker_count * self._config.batch
        )
        try:
            while True:
                yield _group_into_batches(islice(crops, self._config.batch))
        except InputError as error:  # If raised in a worker, its message would include a traceback.
            yield error

    def _generate_crops(self, clip_indices: range, shard: int, skipped: int) -> Iterator[Clip]:
        window = min(self._cache_size, len(clip_indices))
        cache: dict[int, Clip] = {}
        for cycle in count(skipped // window):
            first = cycle * window // self._config.reuse
            indices = [clip_indices[(first + offset) % len(clip_indices)] for offset in range(window)]
            cache = {index: cache[index] for index in indices if index in cache}
            order = np.random.default_rng([self._seed, shard, cycle]).permutation(indices).tolist()
            for index in order[max(skipped - cycle * window, 0) :]:
                if index not in cache:
                    cache[index] = self._clips[index]
                yield self._sample_crop(
                    cache[index], np.random.default_rng([self._seed, shard, cycle, index + 1])
                )

    def _sample_crop(self, clip: Clip, rng: np.random.Generator) -> Clip:
        start = int(rng.integers(max(len(clip.targets) - self._crop_frames, 0) + 1))
        features, targets, *_ = clip.crop(start, self._crop_frames, self._per_frame)
        if self._config.augment:
            flat = features.reshape(len(features), -1)
            frequencies_hz = self._extractor.frequencies_hz
            flat *= np.repeat(_sample_coloring(frequencies_hz, rng), flat.shape[1] // len(frequencies_hz))
            features, targets = self._extractor.augment_rotation(features, targets, rng)
        return clip._replace(features=features, targets=targets)


def _sample_coloring(frequencies_hz: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return a gain per bin: a random microphone response, occasionally band-limited."""
    corners_hz = [100, 300, 1000, 2500, 5000, 8000]
    gains = 10 ** (np.interp(frequencies_hz, corners_hz, rng.normal(0, _COLORING_DB, len(corners_hz))) / 20)
    low_hz = 0.0
    high_hz = rng.uniform(7700, 8100)
    if rng.random() < _BAND_LIMIT_PROBABILITY:
        low_hz = rng.uniform(-800, 800)
        high_hz = rng.uniform(0.4, 0.96) * frequencies_hz[-1]
    return (gains * (low_hz <= frequencies_hz) * (high_hz >= frequencies_hz)).astype(np.float32)
