"""`auricle models`."""

import argparse
import json

from auricle.methods.registry import METHODS


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("--json", action="store_true", help="print JSON instead of the table")


def run(args: argparse.Namespace) -> None:
    """List every method and network that locates.

    Those that are ready work with `auricle locate --method`. The others need `auricle train` first.

    Example:
      auricle models --json
    """
    entries = [
        {
            "name": method.name,
            "parameters": method.parameter_count,
            "arrays": method.arrays,
            "description": method.description,
            "shipped": method.is_shipped,
        }
        for method in METHODS
    ]
    if args.json:
        print(json.dumps(entries, indent=1))
        return
    print(f"{'name':17}{'parameters':>10}  {'ready':7}{'arrays':32}description")
    for method in METHODS:
        size = f"{method.parameter_count:,}" if method.parameter_count else "-"
        ready = "yes" if method.is_shipped else "no"
        print(f"{method.name:17}{size:>10}  {ready:7}{method.arrays:32}{method.description}")
