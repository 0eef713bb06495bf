"""`auricle demo`."""

import argparse
from pathlib import Path

from auricle.cli.terminal import print_message


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    parser.add_argument(
        "--plot", type=Path, default="auricle-demo.png", metavar="FILE", help="default %(default)s"
    )
    parser.add_argument(
        "--out", type=Path, default="auricle-demo", metavar="DIR", help="for the audio (default %(default)s)"
    )


def run(args: argparse.Namespace) -> None:
    """Simulate two talkers walking in a room, locate and separate them, and draw the result.

    Needs no download. The first run takes some seconds longer, while the kernels are compiled.

    Example:
      auricle demo --plot demo.svg
    """
    import numpy as np

    from auricle.dsp.timebase import time_to_frame
    from auricle.geometry.directions import to_angles, wrap_deg
    from auricle.io.destinations import check_destinations
    from auricle.pipeline.separating import separate
    from auricle.plots.figures import get_image_format
    from auricle.simulation.demo import ARRAY, RT60_S, render_demo_scene

    check_destinations([args.plot])
    get_image_format(args.plot)
    print_message(f"Simulating two talkers who walk round {ARRAY}, in a room with an RT60 of {RT60_S} s ...")
    audio, offsets = render_demo_scene()
    tracks = separate(0.5 * audio / np.abs(audio).max(), ARRAY, sample_rate=16000, out=args.out).tracks
    truth = to_angles(offsets)[0][:, time_to_frame(tracks.time_s)]
    errors = np.abs(wrap_deg(tracks.azimuth_deg - truth))
    print("time_s  track  azimuth_deg  true_azimuth_deg  confidence")
    for row, actual, error in zip(tracks, truth.T, errors.T):
        if round((row.time_s or 0) % 1, 2) == 0.55:
            cells = f"{row.azimuth_deg:13.1f}{actual[error.argmin()]:18.1f}{row.confidence:12.2f}"
            print(f"{row.time_s:6.2f}{row.track:7}{cells}")
    median = np.median(errors.min(axis=0))
    print(f"{tracks.method} found {len(tracks.ids)} tracks, with a median error of {median:.1f} degrees.")
    tracks.plot(args.plot)
    print(f"The plot is in {args.plot}, and each talker's audio in {args.out}.")
    print("To process a recording: auricle locate FILE --array ARRAY")
