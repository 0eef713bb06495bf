"""The LOCATA corpus, and the challenge's result format.

Directions are in the array's frame, as the corpus defines its microphones. LOCATA measures azimuth from that
frame's +y axis, and "elevation" down from +z.
"""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.audio.files import open_audio
from auricle.datasets.labels import Truth
from auricle.datasets.numeric_tables import read_columns
from auricle.datasets.recording import Recording, Timeline, probe_audio
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import FRAMES_PER_SECOND, count_frames, frame_to_time
from auricle.errors import InputError, prefix_errors
from auricle.geometry.array import Array
from auricle.geometry.directions import wrap_deg
from auricle.geometry.presets import load_preset
from auricle.io.atomic import atomic_write

_PRESETS = {
    "dicit": "locata-dicit",
    "benchmark2": "locata-robot",
    "eigenmike": "locata-eigenmike",
    "dummy": "locata-hearing-aids",
}
_CLOCK_COLUMNS = ("year", "month", "day", "hour", "minute", "second")
_ROTATION_COLUMNS = [f"rotation_{row}{column}" for row in "123" for column in "123"]


def find_audio_paths(files: list[Path]) -> list[Path]:
    """Return the expected audio path of each LOCATA directory that contains any of `files`."""
    prefixes = "audio_array_", "position_array_", "required_time"
    directories = dict.fromkeys(file.parent for file in files if file.name.startswith(prefixes))
    return [
        directory / f"audio_array_{name}.wav"
        for directory in directories
        if (name := directory.resolve().name) in _PRESETS
    ]


def read_recording(path: Path) -> Recording:
    """Read the geometry and ground truth of the LOCATA recording at `path`."""
    directory = path.parent
    name = path.stem.removeprefix("audio_array_")
    required = read_columns(directory / "required_time.txt", [*_CLOCK_COLUMNS, "valid_flag"])
    valid = required[:, 6] == 1
    time_s = _compute_elapsed_s(required[:, :6], valid, directory / "required_time.txt")[valid]

    def read_poses(file: Path, columns: list[str]) -> FloatArray:
        table = read_columns(file, columns)
        if len(table) != len(valid) or not (np.abs(table[valid]) < 1e6).all():
            raise InputError(f"{file} needs a row of numbers for each of the {len(valid)} required times")
        return table[valid]

    file = directory / f"position_array_{name}.txt"
    microphone_count = load_preset(_PRESETS[name]).microphone_count
    table = read_poses(
        file,
        [
            *"xyz",
            *_ROTATION_COLUMNS,
            *(f"mic{n + 1}_{axis}" for n in range(microphone_count) for axis in "xyz"),
        ],
    )
    centers = table[:, None, :3]
    rotations = table[:, 3:12].reshape(-1, 3, 3)
    microphones = np.median((table[:, 12:].reshape(-1, microphone_count, 3) - centers) @ rotations, axis=0)
    array, duration_s = probe_audio(path, _build_array(name, microphones, file))

    sources = _find_source_names(directory, name)
    source_positions = np.stack(
        [read_poses(directory / f"position_source_{source}.txt", [*"xyz"]) for source in sources], axis=1
    )
    active = np.stack(
        [_read_activity(directory / f"VAD_{name}_{source}.txt", path, time_s) for source in sources], axis=1
    )
    timeline = Timeline(
        required[valid, :6], time_s, normalize((source_positions - centers) @ rotations), active
    )
    group = f"{directory.resolve().parent.parent.name}/{name}"
    return Recording(path, array, duration_s, _sample_at_frames(timeline, duration_s), group, timeline)


def write_results(
    directory: Path, timeline: Timeline, angles_deg: dict[int, FloatArray], elapsed_s: float
) -> None:
    """Write one recording's results in the challenge's format.

    Args:
        directory: Created if necessary. Stale source files in it are deleted.
        timeline: Provides the time stamps.
        angles_deg: Azimuth and elevation per track in Auricle's convention, or NaN, shape (time stamps, 2).
        elapsed_s: Processing time.
    """
    directory.mkdir(parents=True, exist_ok=True)
    texts = {"telapsed.txt": f"{elapsed_s:.3f}\n"}
    for number, (azimuth, elevation) in enumerate((angles.T for angles in angles_deg.values()), 1):
        angles = np.radians([wrap_deg(azimuth - 90), 90 - elevation])
        table = np.column_stack([timeline.clock, timeline.time_s, *angles])
        rows = [
            [*_CLOCK_COLUMNS, "timestamps", "azimuth", "elevation"],
            *(map(_format_cell, row) for row in table.tolist()),
        ]
        texts[f"source_{number}.txt"] = "".join("\t".join(row) + "\n" for row in rows)
    for name, text in texts.items():
        with atomic_write(directory / name) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    # The scorer would include the tracks of an earlier run.
    for stale_path in directory.glob("source_*.txt"):
        if stale_path.name not in texts:
            stale_path.unlink()


def _format_cell(value: float) -> str:
    return repr(value).removesuffix(".0").replace("nan", "NaN")


def _compute_elapsed_s(clock: FloatArray, valid: BoolArray, file: Path) -> FloatArray:
    """Return the seconds since the first row as a cumulative sum, as the challenge's scorer computes them."""
    integer_fields = np.nan_to_num(clock[:, :5]).clip(-1, 1e4).astype(int).tolist()
    try:
        minutes = [(datetime(*row) - datetime.min).total_seconds() for row in integer_fields]
    except ValueError:
        minutes = []
    steps = np.diff(minutes) + np.diff(clock[: len(minutes), 5])
    if not (minutes and valid.any() and (steps >= 0).all() and steps.sum() < 1e6):
        raise InputError(f"{file} needs dates and times in rising order, and some that are valid")
    return np.cumsum(np.append(0, steps))


def _build_array(name: str, microphones: FloatArray, file: Path) -> Array:
    baffle = "rigid-sphere" if name == "eigenmike" else "open"
    center = microphones.mean(axis=0) if name == "eigenmike" else 0
    with prefix_errors(file):
        return replace(Array.from_positions((microphones - center).round(4) + 0.0, baffle=baffle), name=name)


def _find_source_names(directory: Path, name: str) -> list[str]:
    """Collect names from every per-source file, so that a missing file is detected."""
    prefixes = "position_source_", f"VAD_{name}_", "audio_source_timestamps_", "audio_source_"
    stems = [file.stem for file in directory.iterdir() if file.stem.startswith(prefixes)]
    names = sorted({stem.rpartition("_")[2] for stem in stems})
    if not names:
        raise InputError(f"{directory} has no position_source_NAME.txt; use the corpus's final release")
    return names


def _read_activity(file: Path, audio: Path, time_s: FloatArray) -> BoolArray:
    flags = read_columns(file, ["vad"])[:, 0]
    with open_audio(audio) as sound:
        sample_rate = sound.samplerate
        sample_count = sound.frames
    if (
        abs(len(flags) - sample_count) > sample_rate / 10
        or not len(flags)
        or not np.isin(flags, (0, 1)).all()
    ):
        raise InputError(f"{file} needs a 0 or a 1 for each of the recording's {sample_count} samples")
    return flags.take((time_s * sample_rate).astype(int), mode="clip") == 1


def _sample_at_frames(timeline: Timeline, duration_s: float) -> Truth:
    """Assign to each frame the time stamp nearest to its center, if one lies within the frame."""
    centers = frame_to_time(np.arange(count_frames(duration_s)))
    nearest = np.searchsorted((timeline.time_s[1:] + timeline.time_s[:-1]) / 2, centers)
    is_covered = np.abs(timeline.time_s[nearest] - centers) <= 0.5 / FRAMES_PER_SECOND
    frames, sources = np.nonzero(timeline.active[nearest] & is_covered[:, None])
    return Truth(frames, sources, timeline.directions[nearest[frames], sources], static=False)
