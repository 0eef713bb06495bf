"""Messages and progress on standard error."""

import logging
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from auricle.errors import AuricleWarning, InputError

_PROGRESS_DELAY_S = 0.5
_PATH_ERRORS = FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError
current_input = threading.local()  # `.name` is the file that this thread's warnings refer to.


def print_message(message: str) -> None:
    """Write `message` as one line to standard error."""
    sys.stderr.write(message + "\n")


def discard_stdout() -> None:
    """Redirect standard output to the null device, so that the final flush after a broken pipe succeeds."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def report_error(error: InputError | OSError) -> int:
    """Print `error` and return its exit status."""
    if isinstance(error, InputError):
        print_message(f"error: {error}")
        return 2
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
    print_message(f"error: {cause}")
    return 2 if isinstance(error, _PATH_ERRORS) else 1


@contextmanager
def display_warnings() -> Iterator[None]:
    """Print each warning raised in the block as one line, with the current input's name."""

    def print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        name = getattr(current_input, "name", None)
        print_message(f"warning: {name}: {message}" if name else f"warning: {message}")

    with warnings.catch_warnings(action="always", category=AuricleWarning):
        warnings.showwarning = print_warning
        yield


@contextmanager
def display_log() -> Iterator[None]:
    """Print the package's log records, of all levels, to standard error during the block."""
    logger = logging.getLogger("auricle")
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(relativeCreated)6.0f ms %(name)s: %(message)s"))
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


@contextmanager
def show_progress(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes progress increments, which sum to `total`.

    A bar with `label` appears after 0.5 s if standard error is a terminal.
    """
    start = time.monotonic()
    lock = threading.Lock()
    completed = 0.0
    bar: Any = None

    def on_progress(amount: float) -> None:
        nonlocal bar, completed
        with lock:
            completed += amount
            if bar is None and time.monotonic() - start > _PROGRESS_DELAY_S and sys.stderr.isatty():
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(
                    console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
                )
                bar.add_task(label, total=total)
                bar.start()
            if bar is not None:
                bar.update(bar.task_ids[0], completed=completed)

    try:
        yield on_progress
    finally:
        if bar is not None:
            bar.stop()
