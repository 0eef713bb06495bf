"""`auricle reproduce`."""

import argparse
import math
import sys
from dataclasses import replace
from pathlib import Path

from auricle.cli.common import add_speech_option, add_threads_option, parse_positive_integer
from auricle.cli.terminal import print_message
from auricle.cli.train import add_set_option, prepare_training
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add(
        "experiments",
        nargs="*",
        metavar="EXPERIMENT",
        help="a name or a TOML file; without any, list the names",
    )
    budgets = parser.add_mutually_exclusive_group()
    budgets.add_argument(
        "--budget",
        type=_parse_budget,
        metavar="B",
        help="`paper` for its whole schedule, or minutes for each run",
    )
    budgets.add_argument(
        "--budget-hours",
        type=float,
        metavar="H",
        help="hours of training audio for each run, whatever its speed",
    )
    add_set_option(parser)
    add("--out", type=Path, default="reproduced", metavar="DIR", help="default %(default)s")
    add_speech_option(parser)
    add("--locata", type=Path, metavar="DIR", help="the LOCATA corpus, which holds dev and eval")
    add(
        "--seeds",
        type=parse_positive_integer,
        default=1,
        metavar="N",
        help="runs of each network (default 1)",
    )
    test_clips_help = "in each test set (default: the paper's number, or 12 for each minute of the budget)"
    add("--test-clips", type=parse_positive_integer, metavar="N", help=test_clips_help)
    add(
        "--jobs",
        type=parse_positive_integer,
        default=1,
        metavar="N",
        help="runs at a time, which share the cores",
    )
    add("--print", action="store_true", help="print the experiment's file, to copy and edit, and stop")
    add("--compile", action="store_true", help="as in `auricle train`; the wait counts against the budget")
    add(
        "--memory",
        type=parse_positive_integer,
        default=4,
        metavar="GB",
        help="for each job's clips (default 4)",
    )
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    """Train and test the networks of a paper's table or figure.

    Writes NAME.md, NAME.csv and NAME.png, with the paper's figures beside the new ones. Experiments in one
    directory share their runs. Run it again to resume.

    Examples:
      auricle reproduce
      auricle reproduce pair-comparison pair-sweeps --budget-hours 1 --speech LibriSpeech --jobs 2
      auricle reproduce sphere-ablation --budget paper --seeds 5 --speech LibriSpeech
      auricle reproduce pair-comparison --print > mine.toml
    """
    from auricle.experiments.definition import (
        find_experiment_path,
        list_built_in_experiments,
        load_experiment,
    )

    experiments = [load_experiment(name) for name in args.experiments or list_built_in_experiments()]
    if not args.experiments:
        sys.stdout.writelines(f"{experiment.name:24}{experiment.title}\n" for experiment in experiments)
        return
    if args.print:
        sys.stdout.writelines(find_experiment_path(name).read_text("utf-8") for name in args.experiments)
        return
    if args.budget is None and args.budget_hours is None:
        raise InputError(
            "give --budget-hours, or --budget with minutes for each run or `paper`, which takes days"
        )
    if len({experiment.name for experiment in experiments}) < len(experiments):
        raise InputError("two experiments have one name, and would share their results; rename one")
    prepare_training()
    from auricle.experiments.report import write_report
    from auricle.experiments.running import run_experiment
    from auricle.experiments.store import ExperimentStore
    from auricle.training.budget import Budget
    from auricle.training.hardware import Hardware

    hardware = Hardware(max(args.threads // args.jobs, 1), 1, compile=args.compile, memory_gb=args.memory)
    budget = Budget(None if args.budget == math.inf else args.budget, args.budget_hours)
    locata = args.locata and args.locata.expanduser()
    store = ExperimentStore(
        args.out.expanduser(), budget, args.speech, locata, args.test_clips, hardware, print_message
    )
    for experiment in (
        replace(experiment, set=experiment.set | dict(args.set)) for experiment in experiments
    ):
        result = run_experiment(experiment, store, args.seeds, args.jobs)
        print(write_report(experiment, result, store), flush=True)
    print_message(f"the tables and plots are in {args.out}")


def _parse_budget(text: str) -> float:
    if text.lower() == "paper":
        return math.inf
    if not (text.replace(".", "", 1).isdecimal() and float(text) > 0):
        raise argparse.ArgumentTypeError(f"expected `paper` or minutes above 0, got {text!r}")
    return float(text)
