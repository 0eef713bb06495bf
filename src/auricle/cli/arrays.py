"""`auricle arrays`."""

import argparse
from typing import TYPE_CHECKING

from auricle.cli.common import ARRAY_HELP
from auricle.errors import InputError

if TYPE_CHECKING:
    from auricle.geometry.array import Array


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument("name", nargs="?", metavar="NAME", help=ARRAY_HELP)
    parser.add_argument("--plot", metavar="FILE", help="draw the array (.png, .svg, .pdf)")


def run(args: argparse.Namespace) -> None:
    """List the presets, or show one array's channels and where 0 degrees is.

    Examples:
      auricle arrays
      auricle arrays respeaker-usb4 --plot array.png
      auricle arrays my-array.csv
    """
    from auricle.geometry.loading import load_array

    if args.name is None:
        if args.plot:
            raise InputError("--plot draws one array; name it, as in `auricle arrays em32 --plot em32.png`")
        _print_presets()
        return
    array = load_array(args.name)
    _print_array(array)
    if args.plot:
        from auricle.plots.figures import open_figure
        from auricle.plots.geometry import draw_array

        with open_figure(
            args.plot, (11, 5.8) if array.positions[:, 2].std() > 1e-4 else (6.5, 6.5)
        ) as figure:
            draw_array(figure, array)


def _print_presets() -> None:
    from auricle.geometry.presets import SHAPES, list_preset_names, load_preset

    print(f"{'preset':<21}{'channels':<10}{'microphones':<13}device")
    for array in map(load_preset, list_preset_names()):
        channel_numbers = array.channel_indices + 1
        channel_count, microphone_channels = (
            ("4, 9, 16", "all")
            if array.is_ambisonic
            else (array.required_channel_count, f"{channel_numbers[0]}-{channel_numbers[-1]}")
        )
        print(f"{array.name:<21}{channel_count:<10}{microphone_channels:<13}{array.description}")
    print(
        f"\nShapes, in metres: {', '.join(SHAPES.values())}. `auricle arrays NAME` shows where 0 degrees is."
    )


def _print_array(array: Array) -> None:
    from auricle.geometry.directions import to_angles

    print(array.name + (f": {array.description}" if array.description else ""))
    print(f"Reports {array.coverage.describe()}. 0 degrees is +x, 90 degrees is +y, and z is up.")
    if array.is_ambisonic:
        print("The order follows from the number of channels; +x is the front.")
        return
    aperture_cm = 100 * array.aperture_m
    print(
        f"{array.microphone_count} microphones in {array.required_channel_count} channels, "
        f"{aperture_cm:.1f} cm across.\n"
    )
    print("channel     x_mm     y_mm     z_mm  azimuth_deg")
    offsets = array.positions - array.positions.mean(axis=0)
    for channel, position, offset in zip(array.channel_indices + 1, array.positions, offsets):
        x, y, z = (1000 * position).round(1) + 0.0
        azimuth = round(float(to_angles(offset.round(4) + 0.0)[0])) if abs(offset[:2]).max() > 1e-3 else ""
        print(f"{channel:>7}{x:>9.1f}{y:>9.1f}{z:>9.1f}{azimuth:>13}")
