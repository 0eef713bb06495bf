"""Training clips, from simulated scenes or from labelled recordings."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from auricle.arraytypes import FloatArray, IntArray
from auricle.audio.files import open_audio, read_blocks
from auricle.datasets.discovery import find_recordings
from auricle.datasets.recording import Recording
from auricle.dsp.framing import FrameBatcher
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAME_SAMPLES, FRAMES_PER_SECOND, SAMPLE_RATE, count_frames
from auricle.errors import InputError, prefix_errors
from auricle.features.base import FeatureExtractor, count_steps
from auricle.features.mesh import Mesh
from auricle.geometry.array import Array
from auricle.geometry.formats.description import format_array
from auricle.simulation.scene import Scenes

_MAX_SEGMENT_FRAMES = 80  # Longer recordings are split.
_FEATURE_PEAK = 1e4  # Stored features are scaled to this peak, which maximizes the range of half precision.
_VALIDATION_INTERVAL = 10  # Without a `valid` directory, every nth recording is held out.


class Clip(NamedTuple):
    """One training example.

    Attributes:
        features: Shape (steps, bins, channels, 2), stored in half precision.
        targets: Zero where a track is inactive, shape (frames, tracks, 3).
        constants: The array-dependent network inputs.
        hop: Samples per step of the features.
        mesh: The points of the output, if it is a map.
        is_speech: 1 or 0 per track, shape (tracks,), or None if the labels do not say.
    """

    features: FloatArray
    targets: FloatArray
    constants: dict[str, FloatArray]
    hop: int
    mesh: Mesh | None = None
    is_speech: FloatArray | None = None

    def crop(self, start: int, frame_count: int, per_frame: bool) -> Clip:
        """Return a crop in single precision, wrapping around at the end of the clip.

        Args:
            start: Index of the first frame.
            frame_count: Length of the crop.
            per_frame: If False, keep only the target of the most central frame with the most sources.
        """
        first = round(start * FRAME_SAMPLES / self.hop)
        steps = first + np.arange(count_steps(frame_count * FRAME_SAMPLES, self.hop))
        targets = self.targets.take(start + np.arange(frame_count), axis=0, mode="wrap")
        if not per_frame:
            center_distance = np.abs(np.linspace(-0.5, 0.5, frame_count))
            targets = targets[[np.argmax(targets.any(axis=2).sum(axis=1) - center_distance)]]
        features = self.features.take(steps, axis=0, mode="wrap").astype(np.float32)
        return self._replace(features=features, targets=targets)

    @property
    def nbytes(self) -> int:
        """Memory of the features and constants, in bytes."""
        return sum(array.nbytes for array in (self.features, *self.constants.values()))


class ClipDataset(Protocol):
    """An indexable set of clips."""

    frames: float  # Mean length of a clip.
    identity: object  # JSON data that identifies the data set.
    array_description: str | None  # JSON of the recipe's array, whose file may be edited between runs.

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Clip: ...


class SceneClips:
    """Clips that are simulated on demand.

    Args:
        scenes: The scene generator.
        extractor: Computes the features and targets.
        track_count: Output tracks of the network.
    """

    def __init__(self, scenes: Scenes, extractor: FeatureExtractor, track_count: int) -> None:
        _check_tracks(scenes.recipe.sources.count[1], track_count, "the recipe")
        self._scenes = scenes
        self._extractor = extractor
        self._track_count = track_count
        self.frames: float = round(scenes.recipe.seconds * FRAMES_PER_SECOND)
        self.identity: object = asdict(scenes.recipe)
        self.array_description = format_array(scenes.array, "array.sofa") if scenes.array else None

    def __len__(self) -> int:
        return len(self._scenes)

    def __getitem__(self, index: int) -> Clip:
        scene = self._scenes[index]
        directions = (normalize(scene.offsets_m) * scene.active[..., None]).swapaxes(0, 1)
        directions = np.pad(directions, ((0, 0), (0, self._track_count - len(scene.active)), (0, 0)))
        clip = _build_clip(self._extractor, scene.array, scene.audio, SAMPLE_RATE, directions)
        is_speech = np.pad(scene.is_speech, (0, self._track_count - len(scene.active)))
        return clip._replace(is_speech=is_speech.astype(np.float32))


class Segment(NamedTuple):
    """The frames from `start` to `stop` of a recording."""

    recording: Recording
    start: int
    stop: int

    @property
    def has_source(self) -> bool:
        """Whether any of its frames has a label."""
        truth = self.recording.truth
        first, last = np.searchsorted(truth.frames, [self.start, self.stop])
        return truth.static or bool(last > first)


class RecordedClips:
    """Clips that are read from labelled recordings.

    Args:
        segments: One per clip.
        extractor: Computes the features and targets.
        track_count: Output tracks of the network.
    """

    def __init__(self, segments: list[Segment], extractor: FeatureExtractor, track_count: int) -> None:
        for recording in {segment.recording.path: segment.recording for segment in segments}.values():
            _check_tracks(recording.truth.max_simultaneous_sources, track_count, str(recording.path))
            _select_microphones(extractor, recording.array)
        self._segments = segments
        self._extractor = extractor
        self._track_count = track_count
        self.frames = float(np.mean([segment.stop - segment.start for segment in segments]))
        self.identity: object = len(segments), self.frames
        self.array_description: str | None = None

    def __len__(self) -> int:
        return len(self._segments)

    def __getitem__(self, index: int) -> Clip:
        (path, array, _, truth, *_), start, stop = self._segments[index]
        directions = np.zeros((stop - start, self._track_count, 3))
        if truth.static:
            directions[:, : len(truth.frames)] = truth.directions
        else:
            rows = np.arange(*np.searchsorted(truth.frames, [start, stop]))
            frames = truth.frames[rows]
            directions[frames - start, rows - np.searchsorted(truth.frames, frames)] = truth.directions[rows]
        with prefix_errors(path), open_audio(path) as file:
            first, last = (frame * file.samplerate // FRAMES_PER_SECOND for frame in (start, stop))
            file.seek(first)
            audio = next(read_blocks(file, last - first))[:, array.channel_indices]
            audio = np.pad(audio, ((0, last - first - len(audio)), (0, 0)))
            if not np.isfinite(audio).all():
                raise InputError("it holds NaN or infinite samples; repair or remove it")
            return _build_clip(self._extractor, array, audio * array.corrections, file.samplerate, directions)


def split_directory(directory: Path, only: Sequence[str] = ()) -> tuple[list[Segment], list[Segment]]:
    """Return the training and validation segments under `directory`, excluding test splits.

    `only` filters the recordings as in `find_recordings`.
    """
    by_split: dict[str, list[list[Segment]]] = {"train": [], "valid": [], "test": []}
    for recording in find_recordings(directory, only):
        parts = [part.lower() for part in recording.path.relative_to(directory).parts]
        is_test = recording.group and any(part.endswith("eval") or "-test-" in part for part in parts)
        split = "test" if is_test else parts[0]
        frames = count_frames(recording.duration_s)
        edges = np.linspace(0, frames, -(-frames // _MAX_SEGMENT_FRAMES) + 1).astype(int).tolist()
        by_split.get(split, by_split["train"]).append([Segment(recording, *span) for span in pairwise(edges)])
    train, valid = ([segments for segments in by_split[split] if segments] for split in ("train", "valid"))
    if not valid:
        train, valid = _hold_out(train)
    train_segments = list(chain.from_iterable(train))
    valid_segments = [segment for segment in chain.from_iterable(valid) if segment.has_source]
    if not (valid_segments and any(segment.has_source for segment in train_segments)):
        raise InputError(
            f"{directory} holds too little labelled sound to train and validate on; add recordings"
        )
    return train_segments, valid_segments


def _hold_out(recordings: list[list[Segment]]) -> tuple[list[list[Segment]], list[list[Segment]]]:
    """Split off every nth recording that has a source or, if there are few, every nth such segment."""
    candidates = [segments for segments in recordings if any(segment.has_source for segment in segments)]
    if len(candidates) < _VALIDATION_INTERVAL:
        recordings = [[segment] for segment in chain.from_iterable(recordings)]
        candidates = [segments for segments in recordings if segments[0].has_source]
    valid = candidates[::-_VALIDATION_INTERVAL]
    valid_ids = set(map(id, valid))
    return [segments for segments in recordings if id(segments) not in valid_ids], valid


def _build_clip(
    extractor: FeatureExtractor, array: Array, audio: FloatArray, sample_rate: float, directions: FloatArray
) -> Clip:
    microphones = _select_microphones(extractor, array)
    batcher = FrameBatcher(sample_rate, len(microphones), len(directions))
    samples = np.concatenate([*batcher.push(audio[:, microphones]), *batcher.flush()], axis=1)
    used = array.subset(microphones)
    features = extractor.compute_features(used, samples)
    features *= _FEATURE_PEAK / (np.abs(features).max() + 1e-30)
    targets = extractor.encode_targets(used, directions).astype(np.float32)
    return Clip(
        features.astype(np.float16),
        targets,
        extractor.compute_constants(used),
        extractor.hop,
        extractor.select_mesh(used),
    )


def _select_microphones(extractor: FeatureExtractor, array: Array) -> IntArray:
    microphones = extractor.select_microphones(array)
    if microphones is None:
        raise InputError(
            f"this network needs {extractor}, which {array.name} does not give; use another array"
        )
    return microphones


def _check_tracks(source_count: int, track_count: int, origin: str) -> None:
    if source_count > track_count:
        raise InputError(
            f"{origin} has {source_count} sources at once; give the network as many with model.tracks"
        )
