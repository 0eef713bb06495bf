"""`auricle evaluate`."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auricle.cli.common import METHOD_HELP, add_only_option, add_threads_option
from auricle.cli.terminal import show_progress
from auricle.errors import InputError

if TYPE_CHECKING:
    from auricle.evaluation.scoring import Evaluation, RecordingResult

_LABELS = {
    "count": "count of sources",
    "frames": "frames with a source",
    **{f"acc{limit}": f"Acc{limit} per frame, %" for limit in (5, 10, 15)},
    **{f"source_acc{limit}": f"Acc{limit} per source, %" for limit in (5, 10, 15)},
    "mae": "MAE, degrees",
    "rmse": "RMSE, degrees",
    "gated_mae": "MAE within 10 degrees",
    "gated_rmse": "RMSE within 10 degrees",
    "misses": "misses, %",
    "false_alarms": "false alarms, %",
    "f15": "F15, %",
    "switches": "id switches per 100 hits",
    "sdr_improvement_db": "SDR improvement, dB",
    "si_sdr_improvement_db": "SI-SDR improvement, dB",
    "der": "diarisation error rate, %",
    "azimuth_error": "LOCATA: azimuth error, degrees",
    "elevation_error": "LOCATA: elevation error, degrees",
    "detection": "LOCATA: detection, %",
    "false_alarms_per_s": "LOCATA: false alarms per second",
    "latency_s": "LOCATA: latency, s",
    "active_false_alarms_per_s": "LOCATA: false alarms per second of activity",
    "swaps_per_s": "LOCATA: swaps per second",
    "breaks_per_s": "LOCATA: breaks per second",
    "ospa": "LOCATA: OSPA, degrees",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR", help="a labelled directory, or one of LOCATA or DCASE")
    add_only_option(parser)
    methods = f"{METHOD_HELP} (default: the most accurate for each array)"
    add("--method", nargs="+", action="extend", metavar="M", help=methods)
    estimates = "directories with another tool's NAME.csv for each recording, to score beside any --method"
    add("--estimates", type=Path, nargs="+", action="extend", default=[], metavar="DIR", help=estimates)
    count = "whether the method is given the number of sources, or must find it (default: score both)"
    add("--count", choices=["given", "found"], help=count)
    add("--causal", action="store_true", help="score what a live stream would have given")
    add(
        "--results", type=Path, metavar="DIR", help="for LOCATA: also write the challenge's result files here"
    )
    add("--json", action="store_true", help="print JSON instead of the table")
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    """Score methods on labelled recordings.

    AccN is the percentage within N degrees: of frames, in which every source must be, and of sources.
    A source without an estimate has an error of 180 degrees. Misses and false alarms are beyond 15.
    Separation and diarisation are scored where there is .references/NAME.wav or NAME.rttm.

    Examples:
      auricle evaluate scenes --method music fa-stateformer
      auricle evaluate scenes --method runs/mine --count found --json > scores.json
      auricle evaluate scenes --estimates other-tool --method pinna --count found
      auricle evaluate LOCATA/eval --only task3 task4 benchmark2 --count found --results results
    """
    from auricle.datasets.discovery import find_recordings
    from auricle.evaluation.estimates import score_estimates
    from auricle.evaluation.scoring import score_recordings
    from auricle.methods.registry import find_method

    names = {method: find_method(method).name for method in args.method or []}
    names |= {} if names or args.estimates else {None: "default"}
    root = args.directory.expanduser()
    recordings = find_recordings(root, args.only)
    if args.results and (args.count == "given" or not recordings[0].timeline):
        raise InputError("--results is for LOCATA, with the count found; omit it")
    if args.results and len({Path(name).name for name in names.values()}) < len(names):
        raise InputError(
            "two models have directories with the same name, and would share their --results; rename one"
        )
    counting_modes = [args.count] if args.count else ["given", "found"]
    groups = sorted({recording.group for recording in recordings})
    total_s = len(names) * sum(recording.duration_s for recording in recordings)
    results = []
    with show_progress("evaluating", total_s) as on_progress:
        for group in groups:
            members = [recording for recording in recordings if recording.group == group]
            for directory in args.estimates:
                evaluation = score_estimates(members, root, directory.expanduser())
                results.append(_summarize_evaluation(evaluation, str(directory), group, "found"))
            for method, name in names.items():
                evaluations = score_recordings(
                    members,
                    method,
                    [mode == "given" for mode in counting_modes],
                    causal=args.causal,
                    thread_count=args.threads,
                    use_references=True,
                    on_result=partial(_handle_result, args, name, on_progress),
                )
                for mode, evaluation in zip(counting_modes, evaluations):
                    results.append(_summarize_evaluation(evaluation, name, group, mode))
    tables = (_format_table(list(part)) for _, part in groupby(results, lambda result: result.get("part")))
    print(json.dumps(results, indent=1) if args.json else "\n\n".join(tables))


def _summarize_evaluation(evaluation: Evaluation, method_name: str, group: str, mode: str) -> dict[str, Any]:
    scores = {key: value and round(value, 2) for key, value in evaluation.summarize().items()}
    return {"method": method_name, **({"part": group} if group else {}), "count": mode, **scores}


def _handle_result(
    args: argparse.Namespace, method_name: str, on_progress: Callable[[float], None], result: RecordingResult
) -> None:
    """Report progress and, for --results, write the tracks of the last counting mode."""
    from auricle.datasets.locata import write_results
    from auricle.evaluation.challenge import sample_track_angles

    if args.results and (timeline := result.recording.timeline):
        source = result.recording.path.parent
        # Keep enough of the path to separate the dev and eval splits, which use the same numbers.
        depth = max(len(source.relative_to(args.directory.expanduser()).parts), 3)
        directory = args.results.joinpath(*source.resolve().parts[-depth:], Path(method_name).name)
        angles_deg = sample_track_angles(result.tracks[-1], timeline.time_s)
        write_results(directory, timeline, angles_deg, result.elapsed_s)
    on_progress(result.recording.duration_s)


def _format_table(results: list[dict[str, Any]]) -> str:
    """Format one column per result."""
    names = [name for name in _LABELS if any(name in result for result in results)]
    columns = [[results[0].get("part", ""), *(_LABELS[name] for name in names)]]
    columns += [
        [result["method"], *(_format_cell(result.get(name), name) for name in names)] for result in results
    ]
    first, *others = (max(map(len, column)) for column in columns)
    return "\n".join(
        label.ljust(first) + "".join(cell.rjust(width + 3) for cell, width in zip(cells, others))
        for label, *cells in zip(*columns)
    )


def _format_cell(value: object, name: str) -> str:
    decimals = 2 if name.endswith("_s") else 1
    return "-" if value is None else f"{value:.{decimals}f}" if isinstance(value, float) else str(value)
