"""Time every method through every interface, and then the other commands, on one core.

python benchmarks/every_path.py [--method M...] [--microphones N...] [--rate HZ...] [--seconds S...]

Each run simulates new scenes, unless --seed is given. Times are the processor's, in milliseconds for a second
of audio; a command's includes its start. With every default it takes about an hour.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
import soxr

import auricle
from auricle.methods.registry import METHODS, list_shipped_methods
from auricle.simulation import Scenes, load_recipe

ARRAYS = {2: "pair:0.08", 4: "circle:4:0.045", 8: "circle:8:0.07", 32: "em32"}
REQUIRED_MICROPHONES = {"fa-stateformer": 2, "mf-amnet": 32}
SCENE_S = 10
SHORT_FILES = 500
SCENES = 50
LAUNCHER = (  # A small launcher, because a child inherits its parent's peak memory.
    "import resource, subprocess, sys; done = subprocess.run(sys.argv[1:], capture_output=True);"
    "assert not done.returncode or sys.argv[4] == 'check', done.stderr;"  # `check` exits with 1 for a fault.
    "used = resource.getrusage(resource.RUSAGE_CHILDREN);"
    "print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
)


def measure_command(*arguments: object) -> tuple[float, float]:
    """Run an Auricle command. Return its CPU seconds and peak megabytes."""
    command_line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "auricle", *map(str, arguments)]
    seconds, kilobytes = map(float, subprocess.check_output(command_line).split())
    return seconds, kilobytes / 1024


def measure_cpu_s(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def print_row(*cells: object) -> None:
    print("|", " | ".join(f"{value:.1f}" if isinstance(value, float) else str(value) for value in cells), "|")


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def render_scene(array: str, rate: int, seed: int) -> np.ndarray:
    recipe = load_recipe("circle-moving").with_overrides({"seconds": SCENE_S, "array": {"name": array}})
    return np.ascontiguousarray(soxr.resample(Scenes(recipe, seed=seed)[0].audio, 16000, rate))


def write_looped(path: Path, samples: np.ndarray, rate: int, seconds: int) -> Path:
    with soundfile.SoundFile(path, "w", rate, samples.shape[1], "PCM_16") as file:
        for start in range(0, seconds, SCENE_S):
            file.write(samples[: (seconds - start) * rate])
    return path


def run_stream(locator: auricle.Locator, samples: np.ndarray, seconds: int, block: int) -> None:
    for start in range(0, seconds * int(locator.sample_rate), block):
        locator.push(samples[start % len(samples) :][:block])
    locator.flush()


def select_methods(args: argparse.Namespace, microphone_count: int) -> list[str]:
    return [
        method
        for method in args.method
        if REQUIRED_MICROPHONES.get(method, microphone_count) == microphone_count
    ]


def time_locating(args: argparse.Namespace, directory: Path) -> None:
    print_header(
        "method", "microphones", "Hz", "s", "command", "peak MB", "`locate()`", "10 ms blocks", "1 s blocks"
    )
    for microphone_count, rate in product(args.microphones, args.rate):
        array = ARRAYS[microphone_count]
        samples = render_scene(array, rate, args.seed)
        for method, seconds in product(select_methods(args, microphone_count), args.seconds):
            path = write_looped(directory / "a.wav", samples, rate, seconds)
            locator = auricle.Locator(array, rate, method=method)
            auricle.locate(samples[:rate], array, sample_rate=rate, method=method)  # builds the tables
            jobs = [partial(auricle.locate, path, array, method=method)]
            jobs += [partial(run_stream, locator, samples, seconds, block) for block in (rate // 100, rate)]
            command_s, megabytes = measure_command("locate", path, "--array", array, "--method", method)
            costs = [1e3 * value / seconds for value in (command_s, *map(measure_cpu_s, jobs))]
            print_row(f"`{method}`", microphone_count, rate, seconds, costs[0], round(megabytes), *costs[1:])


def time_batches(args: argparse.Namespace, directory: Path) -> None:
    print_header(f"{SHORT_FILES} files of 1 s", "microphones", "command", "peak MB")
    for microphone_count in args.microphones:
        array = ARRAYS[microphone_count]
        parts = np.split(render_scene(array, 16000, args.seed), SCENE_S)
        files = [
            write_looped(directory / f"{n}.wav", parts[n % SCENE_S], 16000, 1) for n in range(SHORT_FILES)
        ]
        for method in select_methods(args, microphone_count):
            options = "--array", array, "--method", method, "--out", directory / "tracks"
            seconds, megabytes = measure_command("locate", *files, *options)
            print_row(f"`{method}`", microphone_count, 1e3 * seconds / SHORT_FILES, round(megabytes))


def time_other_commands(args: argparse.Namespace, directory: Path) -> None:
    def report(label: str, audio_s: float, *arguments: object) -> None:
        seconds, megabytes = measure_command(*arguments)
        print_row(label, round(audio_s), 1e3 * seconds / audio_s, round(megabytes))

    print_header("command", "s", "ms per second", "MB")
    for recipe in ("pair-moving", "circle-moving", "sphere-static", "any-array"):
        audio_s = SCENES * load_recipe(recipe).seconds
        out = directory / recipe
        report(
            f"`simulate {recipe}`",
            audio_s,
            "simulate",
            recipe,
            "--count",
            SCENES,
            "--seed",
            args.seed,
            "--out",
            out,
        )
        report("`evaluate` on that", audio_s, "evaluate", out)
    for microphone_count in args.microphones:
        samples = render_scene(ARRAYS[microphone_count], 48000, args.seed)
        for seconds in args.seconds:
            path = write_looped(directory / "a.wav", samples, 48000, seconds)
            report(
                f"`check`, {microphone_count} microphones",
                seconds,
                "check",
                path,
                "--array",
                ARRAYS[microphone_count],
            )


def time_training(args: argparse.Namespace, directory: Path) -> None:
    print_header("`train`, with simulation and validation", "ms for a step", "ms per second of audio", "MB")
    for name in (method.name for method in METHODS if method.parameter_count and method.name in args.method):
        _, megabytes = measure_command(
            "train", name, "--out", directory / name, "--minutes", 1, "--seed", args.seed, "--cpu"
        )
        *_, last = csv.DictReader((directory / name / "history.csv").read_text().splitlines())
        steps, minutes, hours = (float(last[key]) for key in ("step", "minutes", "audio_hours"))
        print_row(f"`{name}`", 6e4 * minutes / steps, 1e3 * minutes / 60 / hours, round(megabytes))


if __name__ == "__main__":
    parts = {"locate": time_locating, "batch": time_batches, "rest": time_other_commands}
    parts |= {"train": time_training} if find_spec("torch") else {}
    methods = [name for name in list_shipped_methods() if name != "near-field"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--method", nargs="+", choices=methods, default=methods)
    parser.add_argument("--microphones", nargs="+", type=int, choices=ARRAYS, default=list(ARRAYS))
    parser.add_argument("--rate", nargs="+", type=int, default=[16000, 48000])
    parser.add_argument("--seconds", nargs="+", type=int, default=[1, 60, 600])
    parser.add_argument("--seed", type=int, default=int(time.time()))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}.")
    for part in arguments.part:
        with tempfile.TemporaryDirectory() as directory:
            parts[part](arguments, Path(directory))
