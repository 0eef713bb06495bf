"""Atomic file output."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_PATTERN = ".auricle-*.part"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path whose content replaces `path` if the block succeeds."""
    target = Path(path)
    if (descriptor := _find_descriptor(target)) is not None:
        with tempfile.TemporaryDirectory() as directory:
            yield (temporary_path := Path(directory, target.name))
            with temporary_path.open("rb") as content, open(descriptor, "wb", closefd=False) as stream:
                shutil.copyfileobj(content, stream)
        return
    if target.exists() and not target.is_file():  # Devices and pipes cannot be replaced.
        yield target
        return
    target = target.resolve()
    temporary_path = target.with_name(TEMPORARY_PATTERN.replace("*", uuid.uuid4().hex))
    try:
        yield temporary_path
        temporary_path.replace(target)
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _find_descriptor(path: Path) -> int | None:
    """Return the file descriptor that `path` names, as /dev/stdout and /dev/fd/3 do, or None.

    Replacing or reopening such a path would truncate the file that the shell redirected it to.
    """
    if not path.exists():
        return None
    while path.parent.resolve() != Path("/dev/fd").resolve():
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    return int(path.name)
