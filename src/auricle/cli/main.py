"""The entry point, which converts exceptions to messages and exit statuses."""

import argparse
import importlib
import inspect
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NoReturn

from auricle import __version__
from auricle.cli.terminal import discard_stdout, display_log, display_warnings, print_message, report_error
from auricle.errors import InputError

# Each names a module with `add_options(parser)` and `run(args)`, whose docstring is the command's help.
_COMMANDS = (
    "demo",
    "locate",
    "listen",
    "separate",
    "triangulate",
    "check",
    "calibrate",
    "arrays",
    "models",
    "simulate",
    "train",
    "evaluate",
    "reproduce",
)
_VERBOSE_HELP = "log each processing step to standard error"
_HELP = """Find, follow and separate sound sources with a microphone array.

examples:
  auricle demo
  auricle arrays respeaker-usb4 --plot array.png
  auricle locate meeting.wav --array respeaker-usb4 --plot meeting.png
  auricle listen --array respeaker-usb4 --web
  auricle check meeting.wav --array respeaker-usb4
  auricle simulate circle-moving --out scenes --count 10
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _build_parser() -> argparse.ArgumentParser:
    formatter_class = argparse.RawDescriptionHelpFormatter
    parser = _Parser(prog="auricle", description=_HELP, formatter_class=formatter_class)
    parser.add_argument("--version", action="version", version=f"auricle {__version__}")
    parser.add_argument("--verbose", action="store_true", help=_VERBOSE_HELP)
    parser.set_defaults(handler=lambda _: parser.print_help())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in _COMMANDS:
        module = importlib.import_module(f"auricle.cli.{name}")
        text = inspect.cleandoc(module.run.__doc__ or name)
        command = commands.add_parser(
            name,
            help=text.splitlines()[0],
            description=text,
            formatter_class=formatter_class,
            allow_abbrev=False,
        )
        module.add_options(command)
        command.add_argument("--verbose", action="store_true", default=argparse.SUPPRESS, help=_VERBOSE_HELP)
        command.set_defaults(handler=module.run)
    return parser


def run_command(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit status: 0 for success, 2 for invalid input, 1 otherwise."""
    try:
        with display_warnings():
            args = _build_parser().parse_args(arguments)
            with display_log() if args.verbose else nullcontext():
                return args.handler(args) or 0
    except BrokenPipeError:  # The reader closed standard output.
        discard_stdout()
        return 1
    except (InputError, OSError) as error:
        return report_error(error)
    except MemoryError:
        print_message("error: out of memory; reduce the job's size or --threads")
        return 1
    except KeyboardInterrupt:
        return 1


def main() -> None:
    """Run the command in `sys.argv` and exit with its status."""
    # Set before NumPy is imported, so that BLAS starts no idle threads. See `auricle.parallel`.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"
    sys.exit(run_command(sys.argv[1:]))
