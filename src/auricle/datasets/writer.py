"""Writer of labelled directories: `array.json`, and `NAME.wav` beside `NAME.truth.csv`."""

import filecmp
import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from auricle.arraytypes import BoolArray, FloatArray, SampleArray
from auricle.datasets.labels import Label
from auricle.datasets.references import REFERENCE_DIRECTORY
from auricle.dsp.timebase import SAMPLE_RATE, frame_to_time
from auricle.geometry.array import Array
from auricle.geometry.formats import description
from auricle.geometry.steering import MeasuredSteering
from auricle.io.atomic import atomic_write
from auricle.results.rows import Row
from auricle.results.writers import RecordingMetadata, get_writer


def write_array(directory: Path, array: Array) -> None:
    """Write `array` to array.json in `directory`, with a copy of its SOFA file if it has one."""
    if isinstance(array.steering, MeasuredSteering):
        with atomic_write(directory / "array.sofa") as temporary_path:
            shutil.copyfile(array.steering.file, temporary_path)
    description.write_array(directory / "array.json", array, "array.sofa")


def matches_stored_array(directory: Path, array: Array) -> bool:
    """Return whether `write_array` would leave the array files that `directory` already has unchanged."""
    array_path = directory / "array.json"
    sofa_path = directory / "array.sofa"
    if not array_path.exists():
        return True
    if isinstance(array.steering, MeasuredSteering) and not (
        sofa_path.exists() and filecmp.cmp(array.steering.file, sofa_path, shallow=False)
    ):
        return False
    return array_path.read_text("utf-8", "replace") == description.format_array(array, sofa_path.name)


def write_clip(
    path: Path, array: Array, audio: FloatArray, labels: Iterable[Label], conditions: dict[str, Any]
) -> None:
    """Write one labelled clip. The audio file is renamed into place last.

    Args:
        path: The WAV file.
        array: Maps microphones to channels.
        audio: Shape (samples, microphones), at 16 kHz, with full scale at 1.
        labels: The rows of NAME.truth.csv.
        conditions: The content of NAME.scene.json.
    """
    stream = np.zeros((len(audio), array.required_channel_count), np.int16)
    gains = np.abs(array.corrections).min() / array.corrections
    stream[:, array.channel_indices] = np.rint(audio * gains * 32767)
    lines = [",".join(Label._fields)]
    for time_s, source, azimuth, elevation in labels:
        lines.append(f"{'' if time_s is None else f'{time_s:.2f}'},{source},{azimuth:.2f},{elevation:.2f}")
    with (
        atomic_write(path) as audio_path,
        atomic_write(path.with_suffix(".truth.csv")) as truth_path,
        atomic_write(path.with_suffix(".scene.json")) as conditions_path,
    ):
        _write_audio(audio_path, stream)
        truth_path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        conditions_path.write_text(json.dumps(conditions) + "\n", encoding="utf-8")


def write_references(path: Path, references: FloatArray, active: BoolArray) -> None:
    """Write the reference audio and the speaker turns of the clip at `path`.

    Args:
        path: The clip's WAV file.
        references: Shape (talkers, samples), at 16 kHz. Silent talkers are left out.
        active: Shape (talkers, frames).
    """
    rows = (
        Row(frame_to_time(frame), talker, 0, 0, 1, speech_probability=1)
        for frame, talker in np.argwhere(active.T).tolist()
    )
    metadata = RecordingMetadata(references.shape[1] / SAMPLE_RATE, "", "", path.stem)
    with atomic_write(path.with_suffix(".rttm")) as temporary_path:
        temporary_path.write_text("".join(get_writer("rttm")(rows, metadata)), encoding="utf-8")
    if len(audible := references[active.any(axis=1)]):
        (path.parent / REFERENCE_DIRECTORY).mkdir(exist_ok=True)
        with atomic_write(path.parent / REFERENCE_DIRECTORY / path.name) as temporary_path:
            _write_audio(temporary_path, audible.T.clip(-1, 1))


def _write_audio(path: Path, samples: SampleArray) -> None:
    try:
        soundfile.write(path, samples, SAMPLE_RATE, "PCM_16", format="WAV")
    except soundfile.LibsndfileError as error:
        raise OSError(
            f"{path.parent} could not be written; is the disk full? ({error.error_string})"
        ) from None
