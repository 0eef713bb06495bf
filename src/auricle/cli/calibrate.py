"""`auricle calibrate`."""

import argparse
from pathlib import Path

from auricle.cli.common import ARRAY_HELP
from auricle.cli.inputs import open_inputs
from auricle.cli.terminal import print_message
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help="ideally a minute of speech while walking round")
    add("--array", required=True, metavar="A", help=f"rough positions: {ARRAY_HELP}; or unknown")
    add("--out", type=Path, required=True, metavar="FILE", help="the JSON array file to write")
    add("--known-azimuth", type=float, metavar="DEG", help="where the sound was in its first second")
    add("--plot", type=Path, metavar="FILE", help="draw the positions before and after (.png, .svg, .pdf)")


def run(args: argparse.Namespace) -> None:
    """Measure an array's positions, gains and polarities from ordinary sound.

    Prints them with their uncertainty, and refuses a recording that does not determine them.

    Examples:
      auricle calibrate walk.wav --array circle:6:0.05 --out my-array.json --plot my-array.png
      auricle calibrate walk.wav --array unknown --known-azimuth 0 --out my-array.json
    """
    from auricle.io.destinations import check_destinations
    from auricle.pipeline.calibrating import calibrate

    output_path = args.out.expanduser()
    plot_paths = [args.plot.expanduser()] if args.plot else []
    check_destinations(
        [output_path, *plot_paths], [path.expanduser() for path in (*args.files, Path(args.array))]
    )
    if output_path.suffix.lower() != ".json":
        raise InputError(f"--out must end in .json, got {output_path}")
    for path in plot_paths:
        from auricle.plots.figures import get_image_format

        get_image_format(path)
    with open_inputs(args.files) as recordings:
        paths = [path for recording in recordings for path in recording]
        calibration = calibrate(paths, args.array, known_azimuth=args.known_azimuth)
    calibration.save(output_path)
    array = calibration.array
    print("channel     x_mm     y_mm     z_mm  gain_db  polarity")
    for index, position, gain_db, sign in zip(
        array.channel_indices, array.positions, array.gains_db, array.signs
    ):
        cells = "".join(f"{value:z9.1f}" for value in (*1000 * position, gain_db))
        print(f"{index + 1:7}{cells}  {'inverted' if sign < 0 else 'normal'}")
    print(
        f"uncertainty: {1000 * calibration.uncertainty_m:.1f} mm RMS, from {calibration.wave_count} segments"
    )
    if not calibration.stated_array:
        print_message(
            "Sound cannot tell an array from its mirror image; the channels are taken to advance "
            "anticlockwise."
        )
    for path in plot_paths:
        calibration.plot(path)
    print_message(f"The array is in {output_path}; use it with --array {output_path}")
