"""`auricle triangulate`."""

import argparse
import sys
from pathlib import Path

from auricle.cli.common import add_locating_options, add_threads_option, get_locating_options
from auricle.cli.inputs import convert_to_increments
from auricle.cli.terminal import print_message, show_progress
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("site", type=Path, metavar="SITE.json", help="each array, with its position and rotation")
    add("files", type=Path, nargs="+", metavar="FILE", help="one recording per array, in the site's order")
    add("--out", type=Path, metavar="FILE", help="default: standard output")
    add("--plot", type=Path, metavar="FILE", help="draw a floor plan (.png, .svg, .pdf)")
    add_locating_options(parser, has_row_options=False, has_sectors=False)
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    """Track sources in metres, from two or more arrays.

    Writes time_s,track,x_m,y_m,z_m,confidence every 0.1 s. The site file is like
    {"arrays": [{"array": "circle:4:0.032", "position_m": [0, 0, 1], "rotation_deg": [90, 0, 0]}, ...]}

    Example:
      auricle triangulate site.json left.wav right.wav --out positions.csv --plot floor.png
    """
    from auricle.io.destinations import check_destinations
    from auricle.pipeline.triangulating import triangulate

    output_path, plot_path = (path and path.expanduser() for path in (args.out, args.plot))
    output_path = None if output_path == Path("-") else output_path
    inputs = [path.expanduser() for path in (args.site, *args.files)]
    check_destinations(filter(None, [output_path, plot_path]), inputs)
    if output_path and output_path.suffix.lower() == ".json":
        raise InputError(f"--out receives CSV, and {output_path} may be an array file; end it in .csv")
    if plot_path:
        from auricle.plots.figures import get_image_format

        get_image_format(plot_path)
        if output_path and output_path.resolve() == plot_path.resolve():
            raise InputError("--out and --plot name the same file; give each its own")
    options = get_locating_options(args, "threads")
    with show_progress("triangulating", 1) as on_progress:
        positions = triangulate(args.site, args.files, progress=convert_to_increments(on_progress), **options)
    if output_path:
        positions.to_csv(output_path)
    else:
        sys.stdout.writelines(positions.format_text())
    if not len(positions):
        print_message("no source was heard by two arrays; check the site's positions, rotations and order")
    if plot_path:
        positions.plot(plot_path)
