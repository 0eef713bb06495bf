"""`auricle check`."""

import argparse
import json
from pathlib import Path

from auricle.cli.common import ARRAY_HELP
from auricle.cli.terminal import print_message
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="ideally 10 s of speech or claps, from 1 to 2 m")
    add("--array", required=True, metavar="A", help=ARRAY_HELP)
    add(
        "--known-azimuth",
        type=float,
        metavar="DEG",
        help="true azimuth of the recording's only static source",
    )
    add("--out", type=Path, metavar="FILE", help="write the corrected array to this JSON file")
    add("--json", action="store_true", help="print the findings as JSON")


def run(args: argparse.Namespace) -> int:
    """Diagnose a recording and its array's geometry.

    Finds dead, clipped, duplicated and playback channels, inverted polarity, a wrong order and a wrong scale.
    The exit status is 1 if there is a fault.

    Examples:
      auricle check test.wav --array respeaker-hat6 --out my-array.json
      auricle check front.wav --array circle:6:0.046 --known-azimuth 0
    """
    from auricle.geometry.formats.description import write_array
    from auricle.io.destinations import check_destinations
    from auricle.pipeline.checking import check

    output_path = args.out and args.out.expanduser()
    if output_path:
        check_destinations([output_path], [args.file.expanduser(), Path(args.array).expanduser()])
        if output_path.suffix.lower() != ".json":
            raise InputError(f"--out must end in .json, got {output_path}")
    report = check(args.file, args.array, known_azimuth=args.known_azimuth)
    if args.json:
        print(json.dumps([finding._asdict() for finding in report.findings], indent=1))
    else:
        for finding in report.findings:
            print(f"{'Fault' if finding.is_fault else 'Note'}: {finding.message}.")
        if not report.faults:
            print("No fault was found.")
        if args.known_azimuth is None and report.array:
            print_message(
                "A recording cannot show which way the array faces. To test that, give --known-azimuth."
            )
    if output_path and report.array:
        write_array(output_path, report.array)
        print_message(
            f"The {'corrected ' * bool(report.faults)}array is in {output_path}; use it with --array "
            f"{output_path}"
        )
    elif output_path:
        print_message(f"Too few channels are usable for an array, so {output_path} was not written.")
    return int(bool(report.faults))
