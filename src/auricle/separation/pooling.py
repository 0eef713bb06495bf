"""Pooling of per-block statistics over time: in both directions for a chunk, recursively for a stream."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from auricle.arraytypes import FloatArray


class Pooling(Protocol):
    """Combines the statistics of the current steps with those of other times."""

    def pool_classes(self, name: str, sums: FloatArray) -> FloatArray:
        """Pool `sums` (tiles, blocks, classes, ...), the statistic `name` of the sources and the noise."""

    def pool_room(self, name: str, sums: FloatArray) -> FloatArray:
        """Pool `sums`, the statistic `name` over all current steps, which does not depend on the sources."""

    def prepend_context(self, name: str, values: FloatArray) -> FloatArray:
        """Extend `values` (tiles, steps, sources, ...) by the earlier steps of the signal `name`, if any."""


class ChunkPooling:
    """Pools the blocks of one chunk, with weights that decay over `smoothing_blocks`. See `Pooling`."""

    def __init__(self, block_count: int, smoothing_blocks: float) -> None:
        indices = np.arange(block_count, dtype=np.float32)
        self._kernel = np.exp(-np.abs(indices[:, None] - indices) / smoothing_blocks)

    def pool_classes(self, name: str, sums: FloatArray) -> FloatArray:
        """Return the weighted sum around each block."""
        return (self._kernel @ sums.reshape(*sums.shape[:2], -1)).reshape(sums.shape)

    def pool_room(self, name: str, sums: FloatArray) -> FloatArray:
        """Return `sums`, because a chunk is independent of the others."""
        return sums

    def prepend_context(self, name: str, values: FloatArray) -> FloatArray:
        """Return `values`, because a chunk includes its context."""
        return values


class RecursivePooling:
    """Adds the decayed statistics of earlier blocks. See `Pooling`.

    Of several calls with one name in a block, the last is remembered. An absent class does not decay.
    """

    def __init__(self) -> None:
        self._class_ids: Sequence[int] = ()
        self._class_decays: Sequence[float] = ()
        self._room_decay = 0.0
        self._classes: defaultdict[int, dict[str, FloatArray]] = defaultdict(dict)
        self._room: dict[str, FloatArray] = {}
        self._histories: dict[str, FloatArray] = {}

    def start_block(self, class_ids: Sequence[int], class_decays: Sequence[float], room_decay: float) -> None:
        """Advance to a block with the classes `class_ids`, whose histories are scaled by `class_decays`."""
        self._class_ids = class_ids
        self._class_decays = class_decays
        self._room_decay = room_decay
        self._histories.clear()

    def remove_class(self, class_id: int) -> None:
        """Release the history of `class_id`."""
        self._classes.pop(class_id, None)

    def pool_classes(self, name: str, sums: FloatArray) -> FloatArray:
        """Add each class's history to `sums`."""
        if name not in self._histories:
            self._histories[name] = self._stack_classes(name, sums, self._class_decays)
        return self._store_classes(name, sums + self._histories[name])

    def pool_room(self, name: str, sums: FloatArray) -> FloatArray:
        """Add the history to `sums`."""
        if name not in self._histories:
            self._histories[name] = self._room[name] * self._room_decay if name in self._room else 0 * sums
        self._room[name] = sums + self._histories[name]
        return self._room[name]

    def prepend_context(self, name: str, values: FloatArray) -> FloatArray:
        """Prepend each source's previous block to `values`."""
        context = self._stack_classes(name, values, [1] * values.shape[2])
        return np.concatenate([context, self._store_classes(name, values)], axis=1)

    def _stack_classes(self, name: str, template: FloatArray, factors: Sequence[float]) -> FloatArray:
        stack = np.zeros_like(template)
        for index, (class_id, factor) in enumerate(zip(self._class_ids, factors)):
            np.multiply(self._classes[class_id].get(name, 0.0), factor, out=stack[:, :, index])
        return stack

    def _store_classes(self, name: str, values: FloatArray) -> FloatArray:
        for index, class_id in enumerate(self._class_ids[: values.shape[2]]):
            self._classes[class_id][name] = values[:, :, index]
        return values
