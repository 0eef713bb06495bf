"""The recordings that a command line names."""

import argparse
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from auricle.cli.terminal import current_input, show_progress
from auricle.errors import InputError
from auricle.parallel import map_parallel

FILES_HELP = "a multichannel recording at 8 to 384 kHz, - for standard input, or one mono file per microphone"

type Recording = tuple[Path, ...]


def add_range_options(parser: argparse.ArgumentParser) -> None:
    """Add --start and --end to `parser`."""
    parser.add_argument("--start", type=_parse_time, default=0.0, metavar="T", help="in seconds or [H:]M:S")
    parser.add_argument(
        "--end", type=_parse_time, metavar="T", help="likewise (default: the recording's end)"
    )


@contextmanager
def open_inputs(paths: Sequence[Path]) -> Iterator[list[Recording]]:
    """Yield the files of each recording among `paths`. Standard input is copied to a temporary file."""
    from auricle.audio.inputs import group_mono_files

    with ExitStack() as stack:
        if Path("-") in paths:
            if sys.stdin.isatty():
                raise InputError("standard input is a terminal; pipe a WAV or FLAC file into it")
            copy_path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="auricle-")), "stdin")
            with copy_path.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            paths = [copy_path if path == Path("-") else path for path in paths]
        yield group_mono_files(paths)


def process_recordings[Result](
    process: Callable[[Recording, int, Callable[[float], None]], Result],
    recordings: Sequence[Recording],
    thread_count: int,
    label: str,
) -> Iterator[Result | InputError]:
    """Yield the result or the error of each recording, in order, with a progress bar.

    Args:
        process: Takes a recording, its number of threads, and a callback for the completed fraction.
        recordings: At least one. An invalid one does not affect the others.
        thread_count: Total number of threads.
        label: Of the progress bar.
    """
    cancel_event = threading.Event()

    def process_one(recording: Recording, threads_per_recording: int) -> Result | InputError:
        current_input.name = recording[0]
        report_fraction = convert_to_increments(on_progress)

        def report_progress(fraction: float) -> None:
            if cancel_event.is_set():
                raise KeyboardInterrupt
            report_fraction(fraction)

        try:
            return process(recording, threads_per_recording, report_progress)
        except InputError as error:
            return error

    with show_progress(label, len(recordings)) as on_progress:
        yield from map_parallel(process_one, recordings, thread_count, cancel_event.set)


def convert_to_increments(on_progress: Callable[[float], None]) -> Callable[[float], None]:
    """Return a callback for the completed fraction, which passes its increments to `on_progress`."""
    completed = 0.0

    def report_fraction(fraction: float) -> None:
        nonlocal completed
        on_progress(fraction - completed)
        completed = fraction

    return report_fraction


def _parse_time(text: str) -> float:
    try:
        return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":", 2))))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected seconds or [H:]M:S, got {text!r}") from None
