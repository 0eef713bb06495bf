"""Complete scenes: sources and noise in a room, with their labels."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.datasets.corpus import Corpus
from auricle.datasets.labels import Label
from auricle.dsp.timebase import FRAME_SAMPLES, frame_to_time
from auricle.errors import InputError, format_list
from auricle.geometry.array import Array
from auricle.geometry.directions import to_angles
from auricle.geometry.loading import load_array
from auricle.parallel import limit_blas_threads
from auricle.simulation.mixing import render_mixture
from auricle.simulation.placement import check_rooms, to_array_frame
from auricle.simulation.recipe import SPLITS, Recipe, load_recipe
from auricle.simulation.sampling import LEAD_SAMPLES, list_noise_kinds, sample_scene

_MAX_CHANNEL_SECONDS = 100_000  # 6.4 GB in single precision.


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene:
    """A simulated recording with its ground truth.

    Attributes:
        array: The array as described, without the recipe's faults.
        audio: At 16 kHz, shape (samples, microphones).
        direct: Each source's direct path within `audio`, shape (sources, samples, microphones).
        offsets_m: Source positions in the array's frame at each frame's center, not folded to the reported
            side, shape (sources, frames, 3).
        active: Shape (sources, frames).
        is_speech: Whether each source is a voice, shape (sources,).
        static_labels: Whether `labels` gives one row per source instead of one per frame.
        conditions: The keys room_m, rt60_s, snr_db and noise.
        references: If requested, the targets of separation: each source's direct path and the next 50 ms
            at the first microphone, shape (sources, samples).
    """

    array: Array
    audio: FloatArray
    direct: FloatArray
    offsets_m: FloatArray
    active: BoolArray
    is_speech: BoolArray
    static_labels: bool
    conditions: dict[str, Any]
    references: FloatArray | None = None

    def labels(self) -> list[Label]:
        """Return the rows of the scene's truth file."""
        azimuth, elevation = (angles.round(2) + 0.0 for angles in to_angles(self.offsets_m))
        is_labelled = np.ones((1, len(self.active)), bool) if self.static_labels else self.active.T
        return [
            Label(
                None if self.static_labels else round(frame_to_time(frame), 2),
                source,
                float(azimuth[source, frame]),
                float(elevation[source, frame]),
            )
            for frame, source in np.argwhere(is_labelled).tolist()
        ]


class Scenes:
    """The scenes of one split of a recipe. `scenes[index]` depends only on the arguments and the index.

    Without `half`, every non-negative index is valid; the recipe's count only sets `len`.

    Args:
        recipe: A built-in name, a TOML file or a `Recipe`.
        split: "train", "valid" or "test".
        seed: Non-negative.
        speech: A directory of speech, or None for a synthetic voice.
        sounds: A directory of other sounds, for recorded noise and non-speech sources.
        half: For cross-validation: the seed of a random two-fold partition, and the fold to use, 0 or 1.
        references: Whether to render `Scene.references`.

    Raises:
        InputError: An argument or the recipe is invalid.
    """

    def __init__(
        self,
        recipe: Recipe | str | os.PathLike[str],
        *,
        split: str = "test",
        seed: int = 0,
        speech: str | os.PathLike[str] | None = None,
        sounds: str | os.PathLike[str] | None = None,
        half: tuple[int, int] | None = None,
        references: bool = False,
    ) -> None:
        if split not in SPLITS or seed < 0:
            raise InputError(
                f"split must be {format_list(SPLITS, 'or')} and seed at least 0, got {split!r} and {seed}"
            )
        self.recipe = load_recipe(recipe)
        self.split = split
        self.seed = seed
        self.half = half
        self.references = references
        count = int(getattr(self.recipe.count, split))
        self._indices = (
            np.random.default_rng(half[0]).permutation(count)[half[1] :: 2] if half else range(count)
        )
        check_rooms(self.recipe.room, split)
        array_name = self.recipe.array.name
        self.array = None if array_name.lower() == "random" else load_array(array_name)
        self.max_microphone_count = (
            self.array.microphone_count if self.array else self.recipe.array.microphones[1]
        )
        channel_seconds = self.recipe.seconds * self.max_microphone_count * (1 + self.recipe.sources.count[1])
        if channel_seconds > _MAX_CHANNEL_SECONDS:
            raise InputError(
                f"seconds x microphones x (sources + 1) must be at most {_MAX_CHANNEL_SECONDS:,}, "
                f"got {channel_seconds:,.0f}; lower one of them"
            )
        self.speech = None if speech is None else Corpus(speech, split)
        self.sounds = None if sounds is None else Corpus(sounds, split)
        if not list_noise_kinds(self.recipe, self.sounds):
            raise InputError(
                "noise.kinds needs a kind; recorded noise needs a directory of sounds (--sounds)"
            )

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Scene]:
        return (self[index] for index in range(len(self)))

    @limit_blas_threads()
    def __getitem__(self, index: int) -> Scene:
        if index < 0:
            raise IndexError(f"the scene index must be at least 0, got {index}")
        index = int(self._indices[index]) if self.half else index
        rng = np.random.default_rng([SPLITS.index(self.split), index, self.seed])
        spec = sample_scene(self.recipe, self.split, self.array, self.speech, self.sounds, rng)
        mixture, direct, references, active = render_mixture(spec, self.sounds, self.references)
        sample_count = LEAD_SAMPLES + spec.frame_count * FRAME_SAMPLES
        progress = np.arange(LEAD_SAMPLES + FRAME_SAMPLES // 2, sample_count, FRAME_SAMPLES) / sample_count
        offsets_m = [
            to_array_frame(source.trajectory.position_at(progress), spec.array_trajectory, progress)
            for source in spec.sources
        ]
        return Scene(
            array=spec.array,
            audio=mixture.T,
            direct=direct.transpose(0, 2, 1),
            offsets_m=np.reshape(offsets_m, (*active.shape, 3)),
            active=active,
            is_speech=np.array([source.is_speech for source in spec.sources], bool),
            static_labels=spec.recipe.static_labels,
            conditions={
                "room_m": spec.room.size_m.round(2).tolist(),
                "rt60_s": round(spec.rt60_s, 3),
                "snr_db": None if spec.snr_db is None else round(spec.snr_db, 2),
                "noise": None if spec.snr_db is None else spec.noise_kind,
            },
            references=references[:, 0] if self.references else None,
        )
