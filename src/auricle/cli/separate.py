"""`auricle separate`."""

import argparse
from collections.abc import Callable
from pathlib import Path

from auricle.cli.common import ARRAY_HELP, add_locating_options, add_threads_option, get_locating_options
from auricle.cli.inputs import FILES_HELP, Recording, add_range_options, open_inputs, process_recordings
from auricle.cli.outputs import make_unique_names
from auricle.cli.terminal import print_message, report_error
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help=FILES_HELP)
    add("--array", required=True, metavar="A", help=ARRAY_HELP)
    add("--out", type=Path, required=True, metavar="DIR", help="receives a subdirectory per input")
    add_locating_options(parser, has_row_options=False)
    add("--static", action="store_true", help="assume static sources")
    add("--causal", action="store_true", help="use at most 288 ms of the future, as `listen --separate` does")
    add("--masks", metavar="DIR", help="a model from `auricle train separator` (default: the shipped one)")
    direction_help = "listen to this direction instead of the located sources; may be repeated"
    add(
        "--direction",
        type=float,
        nargs=2,
        action="append",
        default=[],
        metavar=("AZ", "EL"),
        help=direction_help,
    )
    add_range_options(parser)
    add_threads_option(parser)


def run(args: argparse.Namespace) -> int:
    """Write one audio file per source.

    Writes DIR/NAME/track-ID.wav, mono with the input's rate, length and timing, and DIR/NAME/tracks.csv.

    Examples:
      auricle separate meeting.wav --array respeaker-usb4 --speech-only --out talkers
      auricle separate meeting.wav --array circle:6:0.046 --direction 40 10 --out beam
    """
    from auricle.geometry.loading import load_array
    from auricle.pipeline.separating import separate
    from auricle.results.turns import summarize_tracks

    options = get_locating_options(args, "static", "causal", "masks")
    options |= {"start_s": args.start, "end_s": args.end, "directions": args.direction}
    array = load_array(args.array)

    def separate_one(
        recording: Recording, thread_count: int, on_progress: Callable[[float], None]
    ) -> list[str]:
        directory = directories[recording]
        tracks = separate(
            recording, array, out=directory, progress=on_progress, threads=thread_count, **options
        ).tracks
        lines = summarize_tracks(tracks, tracks.duration_s, tracks.start_s) or ["no source was found"]
        return [f"{directory}: {line}" for line in lines]

    status = 0
    with open_inputs(args.files) as recordings:
        stems = make_unique_names([recording[0] for recording in recordings])
        directories = {recording: args.out.expanduser() / stem for recording, stem in zip(recordings, stems)}
        for result in process_recordings(separate_one, recordings, args.threads, "separating"):
            if isinstance(result, InputError):
                status = report_error(result)
            else:
                print_message("\n".join(result))
    return status
