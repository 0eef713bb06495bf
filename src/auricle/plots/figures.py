"""Creation of a figure for a file or the screen."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from auricle.errors import InputError
from auricle.io.atomic import atomic_write


def get_image_format(path: Path) -> str:
    """Return the image format for the suffix of `path`. Raise InputError if it is unsupported."""
    format = path.suffix.lower().lstrip(".") or "png"
    if format not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{path} has an unsupported image suffix; use .png, .svg or .pdf")
    return format


@contextmanager
def open_figure(path: str | os.PathLike[str] | None, size_inches: tuple[float, float]) -> Iterator[Figure]:
    """Yield a new figure, then save it atomically to `path`, or show it if `path` is None."""
    if path is None:
        from matplotlib import pyplot

        yield pyplot.figure(figsize=size_inches)
        pyplot.show()
        return
    format = get_image_format(Path(path))
    figure = Figure(figsize=size_inches)
    yield figure
    with atomic_write(path) as temporary_path:
        figure.savefig(temporary_path, format=format, dpi=110)
