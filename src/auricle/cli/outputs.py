"""Resolution of output paths, before any processing starts."""

import os
from collections import Counter
from pathlib import Path

from auricle.errors import InputError
from auricle.io.destinations import check_destinations


def resolve_output_paths(
    option: str, target: str, input_paths: list[Path], suffix: str, protected_paths: list[Path]
) -> dict[Path, Path]:
    """Map each input to its output path, creating the output directory if necessary.

    Args:
        option: The option's name, for messages.
        target: A file, or a directory. It is a directory if it exists as one, ends in a separator, or has no
            suffix while there are several inputs.
        input_paths: The input files.
        suffix: Of the files that are created in a directory.
        protected_paths: Files that must not be overwritten.
    """
    path = Path(target).expanduser()
    if (
        path.is_dir()
        or target.endswith(("/", os.sep))
        or (len(input_paths) > 1 and not (path.suffix or path.exists()))
    ):
        paths = [path / f"{name}{suffix}" for name in make_unique_names(input_paths)]
        path.mkdir(parents=True, exist_ok=True)
    elif len(input_paths) > 1:
        raise InputError(f"{option} must be a directory when there are several input files, got {target}")
    else:
        paths = [path]
    check_destinations(paths, protected_paths)
    return dict(zip(input_paths, paths))


def make_unique_names(input_paths: list[Path]) -> list[str]:
    """Return each file's stem or, where stems conflict, its path relative to their common directory."""
    stems = Counter(path.stem.casefold() for path in input_paths)
    conflicting = [path.absolute() for path in input_paths if stems[path.stem.casefold()] > 1]
    common_directory = os.path.commonpath([path.parent for path in conflicting]) if conflicting else ""
    names = [
        path.stem
        if stems[path.stem.casefold()] == 1
        else "_".join(path.absolute().relative_to(common_directory).parts)
        for path in input_paths
    ]
    name, count = Counter(name.casefold() for name in names).most_common(1)[0]
    if count > 1:
        raise InputError(f"two inputs would both be written as {name}; rename one")
    return names
