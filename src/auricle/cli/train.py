"""`auricle train`."""

import argparse
import os
import re
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auricle.cli.common import add_only_option, add_speech_option, add_threads_option, parse_positive_integer
from auricle.cli.terminal import print_message, show_progress
from auricle.errors import InputError, format_list

if TYPE_CHECKING:
    from auricle.training.history import ValidationRecord

_REQUIRED_PACKAGES = ("torch", "lightning", "safetensors", "onnx", "onnxscript", "filelock")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add("network", metavar="MODEL", help="a network that `auricle models` lists, separator, or a Python file")
    add("--out", type=Path, required=True, metavar="DIR", help="a new directory, or one to resume")
    add("--recipe", metavar="R", help="the scenes to simulate (default: any-array, or its paper's)")
    add_speech_option(parser)
    add("--sounds", metavar="DIR", help="a directory of other sounds, for recorded noise and other sources")
    add("--data", metavar="DIR", help="labelled recordings, in place of simulated scenes")
    add_only_option(parser)
    add("--init", metavar="WEIGHTS", help="start from a shipped model, by name, or from a model directory")
    add("--minutes", type=float, metavar="M", help="end after this long, if the epochs have not ended before")
    add("--hours", type=float, metavar="H", help="end after this many hours of training audio")
    add("--schedule", choices=["fast", "paper"], default="fast", help="default fast")
    add_set_option(parser)
    add("--seed", type=int, default=0, metavar="S", help="default 0")
    add(
        "--devices",
        type=parse_positive_integer,
        metavar="N",
        help="GPUs (default: all), or else CPU processes",
    )
    add("--nodes", type=parse_positive_integer, default=1, metavar="N", help="machines that run this command")
    add("--cpu", action="store_true", help="use no GPU")
    add("--compile", action="store_true", help="faster steps after a minute's wait; needs a C++ compiler")
    add(
        "--memory", type=parse_positive_integer, default=4, metavar="GB", help="for keeping clips (default 4)"
    )
    add_threads_option(parser)


def add_set_option(parser: argparse.ArgumentParser) -> None:
    """Add --set to `parser`."""
    help_text = "change model.KEY, input.KEY, schedule.KEY or recipe.PART.KEY; may be repeated"
    parser.add_argument(
        "--set", type=_parse_setting, action="append", default=[], metavar="KEY=VALUE", help=help_text
    )


def run(args: argparse.Namespace) -> None:
    """Train a network, on simulated scenes or on labelled recordings.

    Ends in a model directory for `auricle locate --method DIR`. Run it again to resume.

    Examples:
      auricle train fa-stateformer --speech LibriSpeech --out runs/pair --minutes 60
      auricle train fa-stateformer --init fa-stateformer --data my-recordings --out runs/mine --minutes 10
      auricle train fa-stateformer --speech LibriSpeech --out runs/paper --schedule paper --memory 14
      auricle train fa-stateformer --speech LibriSpeech --out runs/plain --set model.shift=false
    """
    prepare_training()
    from auricle.training.budget import Budget
    from auricle.training.defaults import is_short_run
    from auricle.training.hardware import Hardware
    from auricle.training.loop import Trainer
    from auricle.training.plan import TrainingRequest, make_plan

    budget = Budget(args.minutes, args.hours)
    hardware = Hardware(args.threads, args.devices, args.nodes, args.cpu, args.compile, args.memory)
    request = TrainingRequest(
        args.network,
        recipe=args.recipe,
        speech=args.speech,
        sounds=args.sounds,
        data=args.data,
        init=args.init,
        schedule=args.schedule,
        overrides=dict(args.set),
        seed=args.seed,
        only=tuple(args.only),
        is_short=is_short_run(budget, hardware),
    )
    trainer = Trainer(make_plan(request, args.out.expanduser()), args.out.expanduser(), budget, hardware)
    if not trainer.fabric.is_global_zero:
        trainer.run(lambda _: None, lambda _: None)
        return
    spec = trainer.plan.spec
    resumed = f", from step {trainer.history.step}" if trainer.history.step else ""
    voice = "" if args.speech or args.data else "; without --speech it trains only on a synthetic voice"
    print_message(f"training {spec.name} on {hardware.describe()}{resumed}{voice}")
    with show_progress("training", 1) as on_progress:
        trainer.run(on_progress, _print_validation)
    command = "separate --masks" if spec.objective == "masks" else "locate --method"
    print_message(f"the model is in {args.out}; run it with `auricle {command} {args.out.resolve()}`")


def prepare_training() -> None:
    """Check that the train extra is installed, and configure PyTorch's allocator before it is imported."""
    if missing := [name for name in _REQUIRED_PACKAGES if not find_spec(name)]:
        raise InputError(
            f"training needs {format_list(missing)}; install Auricle with its train extra: pip install "
            "'.[train]'"
        )
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages make a CPU step 20% faster.


def _print_validation(record: ValidationRecord) -> None:
    losses = f"loss {record.train_loss:.3f}, on validation {record.valid_loss:.3f}"
    accuracies = f"; Acc5/10/15 {record.acc5:.1f} / {record.acc10:.1f} / {record.acc15:.1f}"
    print_message(f"step {record.step}, {record.minutes:.1f} min: {losses}{accuracies * bool(record.acc15)}")


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse KEY=VALUE. The value is TOML, with optional quotes around text and brackets around a list."""
    path, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and "." in path):
        raise argparse.ArgumentTypeError(f"{text!r} is not like model.width=64 or schedule.batch=16")
    try:
        # Only the keywords are case-insensitive, because quoted text may be a file name.
        toml_value = re.sub(r"""(".*?"|'.*?')|\w+""", lambda match: match[1] or match[0].lower(), value)
        items = tomllib.loads(f"items = [{toml_value}]")["items"]
    except ValueError, RecursionError:
        items = [value]
    return path.lower(), items[0] if len(items) == 1 else items
