"""`auricle locate`."""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import TYPE_CHECKING

from auricle.cli.common import ARRAY_HELP, add_locating_options, add_threads_option
from auricle.cli.inputs import FILES_HELP, Recording, add_range_options, open_inputs, process_recordings
from auricle.cli.outputs import resolve_output_paths
from auricle.cli.terminal import print_message, report_error
from auricle.errors import InputError

if TYPE_CHECKING:
    from auricle.results.spectrum import SpatialSpectrum
    from auricle.results.tracks import Tracks


type _Result = tuple[Tracks, SpatialSpectrum | None]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("files", type=Path, nargs="+", metavar="FILE", help=FILES_HELP)
    add("--array", required=True, metavar="A", help=ARRAY_HELP)
    add_locating_options(parser)
    add("--static", action="store_true", help="assume static sources: one row per source, without a time")
    add("--causal", action="store_true", help="limit the lookahead to that of a live stream")
    add_range_options(parser)
    add_threads_option(parser)
    add(
        "--out",
        metavar="FILE_OR_DIR",
        help="default: standard output; a directory receives one file per input",
    )
    add(
        "--format",
        type=str.lower,
        choices=["csv", "json", "dcase", "odas", "rttm", "segments"],
        help="default csv",
    )
    add("--plot", metavar="FILE", help="plot the tracks (.png, .svg, .pdf); a directory for several inputs")
    add("--map", metavar="FILE", help="the spatial spectrum, as a picture or as .npz; likewise")
    add("--photo", type=Path, metavar="FILE", help="draw --map over this view from a flat array")
    add("--fov", type=float, default=70.0, metavar="DEG", help="its horizontal field of view (default 70)")


def run(args: argparse.Namespace) -> int:
    """Find and follow the sources in recordings.

    Writes time_s,track,azimuth_deg,elevation_deg,confidence for each active source every 0.1 s.
    Azimuth is anticlockwise from the array's +x axis; elevation is above the horizontal.

    Examples:
      auricle locate meeting.wav --array respeaker-usb4 --plot meeting.png
      auricle locate speakers.flac --array line:5:0.08 --static --sources 2
      auricle locate takes/*.wav --array my-array.json --out results/ --format json
      auricle locate robot.wav --array circle:6:0.046 --ignore 150 -150
      auricle locate fan.wav --array uma16 --method srp-phat --map fan.png --photo view.jpg
    """
    from auricle.geometry.loading import load_array
    from auricle.methods.registry import find_method, select_default_method
    from auricle.pipeline.locating import locate
    from auricle.pipeline.mapping import compute_spatial_spectrum
    from auricle.pipeline.options import Options
    from auricle.results import writers

    arguments = {name: getattr(args, name) for name in vars(Options())}
    options = Options(**{name: value for name, value in arguments.items() if value is not None})
    array = load_array(args.array)
    args.out = None if args.out == "-" else args.out
    args.format = args.format or writers.infer_format(Path(args.out or ""))
    if args.photo:
        from auricle.plots.spectrum import read_photo

        if not args.map or args.map.lower().endswith(".npz"):
            raise InputError("--photo needs --map with the name of a picture; add it")
        read_photo(args.photo, array.coverage, args.fov)

    def locate_one(recording: Recording, thread_count: int, on_progress: Callable[[float], None]) -> _Result:
        part = {"start_s": args.start, "end_s": args.end}
        spectrum = None
        if args.map:
            spectrum = compute_spatial_spectrum(recording, array, method=args.method, band=args.band, **part)
        keywords = vars(replace(options, threads=thread_count))
        return locate(recording, array, **keywords, **part, progress=on_progress), spectrum

    status = 0
    with open_inputs(args.files) as recordings:
        destinations = _resolve_destinations(args, recordings)
        columns = None
        if len(recordings) > 1 and not args.out:
            method = find_method(args.method or select_default_method(array))
            columns = writers.list_detail_columns(args.details, method.name)
            sys.stdout.write("file," + writers.format_csv_header(columns))
        for result, paths in zip(
            process_recordings(locate_one, recordings, args.threads, "locating"), destinations
        ):
            try:
                if isinstance(result, InputError):
                    raise result
                _write_outputs(args, *result, paths, columns)
            except (InputError, OSError) as error:
                # Standard output failed, or the disk is full.
                if isinstance(error, OSError) and not error.filename:
                    raise
                status = report_error(error)
    return status


def _resolve_destinations(args: argparse.Namespace, recordings: list[Recording]) -> list[dict[str, Path]]:
    """Return each recording's output paths, by the name of their option."""
    from auricle.results.writers import SUFFIXES

    if len(recordings) > 1 and not args.out and args.format != "csv":
        raise InputError(f"several results in the format {args.format} need a directory; give one with --out")
    files = [recording[0] for recording in recordings]
    inputs = [*chain(*recordings), Path(args.array), *([args.photo] if args.photo else [])]
    paths = {
        name: resolve_output_paths(f"--{name}", target, files, suffix, inputs)
        for name, suffix in (("out", SUFFIXES[args.format]), ("plot", ".png"), ("map", ".map.png"))
        if (target := getattr(args, name))
    }
    first_paths = {name: by_file[files[0]] for name, by_file in paths.items()}
    for name, path in first_paths.items():
        if name == "plot" or (name == "map" and path.suffix.lower() != ".npz"):
            from auricle.plots.figures import get_image_format

            get_image_format(path)
    for (name, path), (other_name, other_path) in combinations(first_paths.items(), 2):
        if path.resolve() == other_path.resolve():
            raise InputError(f"--{name} and --{other_name} name the same file; give each its own")
    return [{name: by_file[file] for name, by_file in paths.items()} for file in files]


def _write_outputs(
    args: argparse.Namespace,
    tracks: Tracks,
    spectrum: SpatialSpectrum | None,
    paths: dict[str, Path],
    labelled_columns: tuple[str, ...] | None,
) -> None:
    """Write one result. With `labelled_columns`, its rows join a table that names each file."""
    if "out" in paths:
        tracks.save(paths["out"], args.format, details=args.details)
    else:
        sys.stdout.writelines(
            tracks.format_text(args.format, details=args.details)
            if labelled_columns is None
            else _format_labelled_rows(tracks, labelled_columns)
        )
        sys.stdout.flush()
    if args.format in ("rttm", "segments"):
        from auricle.results.turns import summarize_tracks

        for line in summarize_tracks(tracks, tracks.duration_s, tracks.start_s):
            print_message(f"{tracks.source}: {line}")
    if "plot" in paths:
        tracks.plot(paths["plot"])
    if spectrum and paths["map"].suffix.lower() == ".npz":
        spectrum.save(paths["map"])
    elif spectrum:
        spectrum.plot(paths["map"], photo=args.photo, fov_deg=args.fov)


def _format_labelled_rows(tracks: Tracks, detail_columns: tuple[str, ...]) -> Iterator[str]:
    from auricle.results.writers import format_csv_row

    name = str(tracks.source)
    name = f"./{name}" if name[0] in "=+-@\t\r" else name  # Prevents evaluation as a spreadsheet formula.
    cell = '"' + name.replace('"', '""') + '"'
    return (f"{cell},{format_csv_row(row, detail_columns)}" for row in tracks)
