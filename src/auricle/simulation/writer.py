"""Parallel, resumable writing of scenes to a directory."""

import hashlib
import json
import logging
import signal
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from auricle import __version__
from auricle.datasets.corpus import Corpus
from auricle.datasets.writer import matches_stored_array, write_array, write_clip, write_references
from auricle.errors import InputError, format_list
from auricle.io.atomic import TEMPORARY_PATTERN, atomic_write
from auricle.parallel import create_process_pool
from auricle.simulation.scene import Scene, Scenes

_logger = logging.getLogger(__name__)

_MANIFEST_FILE = "simulation.json"
_MAX_SCENES = 1_000_000
_job: tuple[Scenes, Path]  # Set in each worker process.


def write_scenes(
    scenes: Scenes, directory: Path, scene_count: int, worker_count: int, on_progress: Callable[[float], None]
) -> int:
    """Write the scenes that are missing from a directory.

    Args:
        scenes: The scene generator.
        directory: New, empty, or written earlier with the same settings.
        scene_count: Number of scenes that the directory should contain.
        worker_count: Maximum number of processes.
        on_progress: Called with each increment of the number of completed scenes.

    Returns:
        The number of scenes written.
    """
    if scene_count > _MAX_SCENES:
        raise InputError(
            f"a directory holds at most {_MAX_SCENES:,} scenes, got {scene_count:,}; lower --count"
        )
    _check_directory(scenes, directory)
    missing = [
        index for index in range(scene_count) if not _get_scene_path(scenes, directory, index).exists()
    ]
    _logger.debug("%d of %d scenes are missing from %s", len(missing), scene_count, directory)
    on_progress(scene_count - len(missing))
    if not missing:
        return 0
    # Rendered first, so that an invalid recipe writes nothing and Numba compiles only once.
    first_scene = scenes[missing[0]]
    directory.mkdir(parents=True, exist_ok=True)
    for leftover in directory.rglob(TEMPORARY_PATTERN):
        leftover.unlink()
    with atomic_write(directory / _MANIFEST_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(_build_manifest(scenes), indent=1) + "\n", encoding="utf-8")
    if scenes.array:
        write_array(directory, scenes.array)
    _write_scene(scenes, directory, missing[0], first_scene)
    on_progress(1)
    remaining = missing[1:]
    worker_count = min(worker_count, len(missing) // 4)
    if worker_count < 2:
        for index in remaining:
            _write_scene(scenes, directory, index, scenes[index])
            on_progress(1)
        return len(missing)
    pool = create_process_pool(worker_count, partial(_initialize_worker, scenes, directory))
    try:
        for _ in pool.map(
            _write_in_worker, remaining, chunksize=min(len(remaining) // (8 * worker_count) + 1, 8)
        ):
            on_progress(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return len(missing)


def _initialize_worker(scenes: Scenes, directory: Path) -> None:
    global _job
    _job = scenes, directory
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C by cancelling the pending work.


def _write_in_worker(index: int) -> None:
    scenes, directory = _job
    _write_scene(scenes, directory, index, scenes[index])


def _get_scene_path(scenes: Scenes, directory: Path, index: int) -> Path:
    """Return the audio path. With random arrays, each scene has its own subdirectory."""
    return (directory if scenes.array else directory / f"{index:05}") / f"{index:05}.wav"


def _write_scene(scenes: Scenes, directory: Path, index: int, scene: Scene) -> None:
    path = _get_scene_path(scenes, directory, index)
    if not scenes.array:
        path.parent.mkdir(exist_ok=True)
        write_array(path.parent, scene.array)
    if scene.references is not None:
        write_references(path, scene.references[scene.is_speech], scene.active[scene.is_speech])
    write_clip(path, scene.array, scene.audio, scene.labels(), scene.conditions)


def _build_manifest(scenes: Scenes) -> dict[str, Any]:
    """Return the settings that determine the scenes, as they are stored in JSON."""

    def compute_digest(corpus: Corpus | None) -> str | None:
        return (
            hashlib.sha256(repr([file.as_posix() for file in corpus.files]).encode()).hexdigest()[:16]
            if corpus
            else None
        )

    recipe = asdict(scenes.recipe)
    del recipe["count"]
    array = scenes.array and [scenes.array.positions.round(7).tolist(), scenes.array.channel_indices.tolist()]
    fields = {
        "version": __version__,
        "split": scenes.split,
        "seed": scenes.seed,
        "recipe": recipe,
        "array": array,
        "half": scenes.half,
        "choice of references": scenes.references or None,
    }
    return json.loads(
        json.dumps(
            fields | {"speech": compute_digest(scenes.speech), "sounds": compute_digest(scenes.sounds)}
        )
    )


def _check_directory(scenes: Scenes, directory: Path) -> None:
    if not directory.exists() or not any(not path.name.startswith(".") for path in directory.iterdir()):
        return
    try:
        stored = dict(json.loads((directory / _MANIFEST_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        raise InputError(f"{directory} holds other files; give an empty or new directory") from None
    differing = [key for key, value in _build_manifest(scenes).items() if stored.get(key) != value]
    if "array" not in differing and scenes.array and not matches_stored_array(directory, scenes.array):
        differing.append("array")
    if differing:
        raise InputError(
            f"{directory} holds scenes made with another {format_list(differing)}; give a new directory"
        )
