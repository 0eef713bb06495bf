"""The directory of separated audio that `auricle separate` writes."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from auricle.audio.track_files import TrackFiles
from auricle.errors import InputError
from auricle.results.tracks import Tracks
from auricle.separation.synthesis import AudioPart

_OUTPUT_NAME = re.compile(r"tracks\.csv|track-\d+\.wav")


def check_output_directory(directory: Path, input_path: Path | None) -> None:
    """Raise InputError unless `directory` is missing or is an earlier result without `input_path`."""
    if directory.exists() and not (
        directory.is_dir()
        and all(_OUTPUT_NAME.fullmatch(path.name) for path in directory.iterdir())
        and not (input_path and input_path.resolve().parent == directory.resolve())
    ):
        raise InputError(
            f"{directory} holds other files, which would be lost; choose another output directory"
        )


def write_separation(directory: Path, tracks: Tracks, sample_rate: int, parts: Iterable[AudioPart]) -> None:
    """Replace `directory` by one with tracks.csv and a track-ID.wav for each track in `parts`.

    Args:
        directory: It is unchanged if anything fails.
        tracks: The rows for tracks.csv.
        sample_rate: In Hz.
        parts: The audio.
    """
    directory = directory.resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".part", ".auricle-", directory.parent) as temporary_directory:
        (staging := Path(temporary_directory, "new")).mkdir()
        tracks.to_csv(staging / "tracks.csv", details=True)
        with closing(TrackFiles(staging, sample_rate, tracks.duration_s)) as files:
            for part in parts:
                files.write(*part)
        check_output_directory(directory, tracks.source)
        if directory.exists():
            shutil.move(directory, Path(temporary_directory, "old"))
        staging.rename(directory)
