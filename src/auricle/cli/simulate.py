"""`auricle simulate`."""

import argparse
import sys
from pathlib import Path

from auricle.cli.common import ARRAY_HELP, add_speech_option, add_threads_option, parse_positive_integer
from auricle.cli.terminal import print_message, show_progress
from auricle.errors import InputError


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add this command's arguments to `parser`."""
    add = parser.add_argument
    add(
        "recipe", metavar="RECIPE", help="pair-moving, circle-moving, sphere-static, any-array or a TOML file"
    )
    add("--out", type=Path, metavar="DIR", help="a new directory, or one to resume")
    add("--count", type=parse_positive_integer, metavar="N", help="default: the recipe's count for the split")
    add("--seed", type=int, default=0, metavar="S", help="default 0")
    add("--split", choices=["train", "valid", "test"], default="test", help="default test")
    add_speech_option(parser)
    add("--sounds", metavar="DIR", help="a directory of other sounds, for recorded noise and other sources")
    add("--array", metavar="A", help=ARRAY_HELP)
    add("--rt60", type=float, metavar="S", help="the reverberation time; 0 means no reflections")
    add("--snr", type=float, metavar="DB", help="the signal-to-noise ratio; inf means no noise")
    add("--sources", type=int, metavar="N", help="the number of sources")
    add("--references", action="store_true", help="also write each source alone and the speaker turns")
    add("--print-recipe", action="store_true", help="print the recipe's file, to copy and edit, and stop")
    add_threads_option(parser)


def run(args: argparse.Namespace) -> None:
    """Simulate labelled scenes in rooms.

    Writes array.json, and NAME.wav with NAME.truth.csv for each scene. Run it again to resume.

    Examples:
      auricle simulate pair-moving --out scenes --count 20 --speech LibriSpeech/test-clean
      auricle simulate circle-moving --out mine --array respeaker-usb4 --rt60 0.4 --snr 10
      auricle simulate any-array --print-recipe > my-recipe.toml
    """
    from auricle.simulation.recipe import find_recipe_path, load_recipe
    from auricle.simulation.scene import Scenes
    from auricle.simulation.writer import write_scenes

    recipe = load_recipe(args.recipe)
    if args.print_recipe:
        sys.stdout.write(find_recipe_path(args.recipe).read_text(encoding="utf-8"))
        return
    if args.out is None:
        raise InputError("--out is required; name a directory for the scenes")
    overrides = [
        ("array", "name", args.array),
        ("room", "rt60_s", args.rt60),
        ("noise", "snr_db", args.snr),
        ("sources", "count", args.sources),
        ("count", args.split, args.count),
    ]
    recipe = recipe.with_overrides(
        {section: {key: value} for section, key, value in overrides if value is not None}
    )
    if args.rt60 is not None or args.snr is not None:
        recipe = recipe.with_overrides({"clean": 0})
    scenes = Scenes(
        recipe,
        split=args.split,
        seed=args.seed,
        speech=args.speech,
        sounds=args.sounds,
        references=args.references,
    )
    with show_progress("simulating", len(scenes)) as on_progress:
        written = write_scenes(scenes, args.out, len(scenes), args.threads, on_progress)
    print_message(f"{len(scenes)} scenes are in {args.out}; {written} of them are new")
