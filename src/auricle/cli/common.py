"""Options that several commands share."""

import argparse
from typing import Any

from auricle.errors import format_list
from auricle.methods.registry import list_shipped_methods
from auricle.parallel import get_default_thread_count

ARRAY_HELP = (
    "a preset (see `auricle arrays`), a shape (pair:0.08, line:5:0.08, circle:6:0.046) or an array file"
)
METHOD_HELP = format_list([*list_shipped_methods(), "a model directory"], "or")
_LOCATING_OPTIONS = "method", "sources", "min_confidence", "band", "ignore", "speech_only"


def parse_positive_integer(text: str) -> int:
    """Parse an argument that must be an integer of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected an integer of at least 1, got {text!r}")
    return int(text)


def add_locating_options(
    parser: argparse.ArgumentParser, has_row_options: bool = True, has_sectors: bool = True
) -> None:
    """Add the options that select sources to `parser`, with --follow and --details, and with --ignore."""
    add = parser.add_argument
    add("--method", metavar="M", help=f"{METHOD_HELP} (default: the most accurate for the array)")
    add("--sources", type=int, metavar="N", help="at most N at a time (default: find the count)")
    add("--min-confidence", type=float, metavar="C", help="default 0.5; 0 keeps the N best in every frame")
    add("--band", type=float, nargs=2, metavar=("LO", "HI"), help="the frequencies to use, in Hz")
    if has_sectors:
        ignore_help = "report nothing in this sector, which runs anticlockwise; may be repeated"
        add("--ignore", type=float, nargs=2, action="append", metavar=("AZ_FROM", "AZ_TO"), help=ignore_help)
    add("--speech-only", action="store_true", help="drop the tracks that are not speech")
    if not has_row_options:
        return
    add("--follow", action="store_true", help="one smoothed row per frame: the current talker, for a camera")
    add(
        "--details",
        action="store_true",
        help="append speech_probability, level_db and any distance_m to the CSV",
    )


def get_locating_options(args: argparse.Namespace, *other_names: str) -> dict[str, Any]:
    """Return the options that select sources, and `other_names`, as keywords. Unset ones are omitted."""
    names = *_LOCATING_OPTIONS, *other_names
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def add_only_option(parser: argparse.ArgumentParser) -> None:
    """Add --only to `parser`."""
    help_text = "use only the recordings in these subdirectories, such as eval task3 dicit, or foa"
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="NAME", help=help_text)


def add_speech_option(parser: argparse.ArgumentParser) -> None:
    """Add --speech to `parser`."""
    help_text = "a directory of speech, such as LibriSpeech (default: a synthetic voice)"
    parser.add_argument("--speech", metavar="DIR", help=help_text)


def add_threads_option(parser: argparse.ArgumentParser) -> None:
    """Add --threads to `parser`."""
    parser.add_argument(
        "--threads",
        type=parse_positive_integer,
        default=get_default_thread_count(),
        metavar="N",
        help="use at most N cores (default: OMP_NUM_THREADS, else all)",
    )
