"""Validation of output paths."""

from collections.abc import Iterable
from pathlib import Path

from auricle.errors import InputError
from auricle.io import AUDIO_SUFFIXES, MEDIA_FORMATS


def check_destinations(paths: Iterable[Path], input_paths: Iterable[Path | None] = ()) -> None:
    """Check that writing to `paths` cannot destroy data.

    Args:
        paths: The output files.
        input_paths: Files that must not be overwritten. None and missing paths are skipped.

    Raises:
        InputError: A parent directory is missing, or a path is an existing audio file or an input.
    """
    input_ids = {_get_file_id(input_path) for input_path in input_paths if input_path and input_path.exists()}
    for path in paths:
        if not path.parent.is_dir():
            raise InputError(f"the directory {path.parent} does not exist; create it first")
        if path.is_file() and (
            path.suffix.lower() in (*AUDIO_SUFFIXES, *MEDIA_FORMATS) or _get_file_id(path) in input_ids
        ):
            raise InputError(
                f"{path} is a recording or an input, and would be overwritten; choose another name"
            )


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode, which are the same for all links to a file."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino
