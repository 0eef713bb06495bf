"""Time the papers' networks: a Mamba block beside mambapy's, a training step, and `locate`.

pip install mambapy
python benchmarks/network_speed.py [--compile]
"""

import os

os.environ.update(OMP_NUM_THREADS="1", THP_MEM_ALLOC_ENABLE="1")

import argparse
import tempfile
from functools import partial
from pathlib import Path

import soundfile
import torch
from every_path import measure_command, run_stream
from locate_speed import RATE, make_recording, measure_min_s
from mambapy.mamba import MambaBlock, MambaConfig
from torch.utils.flop_counter import FlopCounterMode

import auricle
from auricle.features.pair import PairExtractor
from auricle.model_store import SHIPPED_MODELS, WEIGHTS_FILE
from auricle.nn.layers.mamba import Mamba
from auricle.nn.models.fa_stateformer import Config, FaStateformer
from auricle.nn.registry import find_network_spec
from auricle.nn.weights import load_weights
from auricle.training.batches import Batch
from auricle.training.hardware import Hardware
from auricle.training.objectives import create_objective
from auricle.training.optimizers import create_optimizers
from auricle.training.schedule import TrainingConfig

METHOD = "fa-stateformer"
PAIR = auricle.load_array("pair:0.08")


def measure_peak_mb(job) -> float:
    """Return the peak size of the tensors that `job` allocates."""
    with torch.profiler.profile(profile_memory=True) as profile:
        job()
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return torch.tensor(changes).cumsum(0).max().item() / 1e6


def time_mamba() -> None:
    print("| Mamba block, forward and backward | ms | MB |\n|---|---|---|")
    sequence = torch.randn(8, 250, 128, requires_grad=True)
    blocks = {"Auricle": Mamba(128, forget_gate=False), "mambapy": MambaBlock(MambaConfig(128, 1))}
    for name, block in blocks.items():

        def job(block=block) -> None:
            block(sequence).sum().backward()

        print(f"| {name} | {1e3 * measure_min_s(8, job):.0f} | {measure_peak_mb(job):.0f} |", flush=True)


def time_training(compiled: bool) -> None:
    dtype = Hardware(1, cpu=True).dtype
    schedule = TrainingConfig()
    network = FaStateformer(Config()).to(memory_format=torch.channels_last)
    batch = Batch(torch.randn(4, 250, 256, 2, 2), torch.zeros(4, 40, 2, 3), {})
    objective = create_objective(find_network_spec(METHOD), network, schedule, PairExtractor(), batch)
    optimizers = create_optimizers(objective, schedule, dtype)

    def run_backward() -> None:
        with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            loss, _ = objective([batch])
        loss.backward()

    def step() -> None:
        run_backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    with FlopCounterMode(display=False) as counter:
        run_backward()
    matrix = torch.randn(2048, 2048, dtype=dtype)
    peak = 2 * len(matrix) ** 3 / measure_min_s(10, lambda: matrix @ matrix) / 1e9
    print(
        f"\n| training step, {dtype} | times real time | GFLOP/s | fraction of a matrix product's "
        f"{peak:.0f} |"
    )
    print("|---" * 4 + "|")
    for name in ["eager", "compiled"][: 1 + compiled]:
        if name == "compiled":
            network.compile_slow_parts()
        seconds = measure_min_s(4, step)
        rate = counter.get_total_flops() / seconds / 1e9
        print(f"| {name} | {16 / seconds:.0f} | {rate:.0f} | {rate / peak:.0%} |", flush=True)


def time_locating() -> None:
    network = FaStateformer(Config()).to(memory_format=torch.channels_last).eval().requires_grad_(False)
    load_weights(network, SHIPPED_MODELS[METHOD] / WEIGHTS_FILE)
    samples = make_recording(PAIR, 60)
    window = torch.from_numpy(PairExtractor().compute_features(PAIR, samples[: 4 * RATE].T))[None]
    print("\n| times real time | one core | two cores |\n|---|---|---|")

    def print_row(name: str, seconds: int, job) -> None:
        cells = (f"{seconds / measure_min_s(3, partial(job, threads)):.1f}" for threads in (1, 2))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    def run_eager(threads: int) -> None:
        torch.set_num_threads(threads)
        network(window)

    def run_locate(seconds: int, threads: int) -> None:
        auricle.locate(samples[: seconds * RATE], PAIR, sample_rate=RATE, method=METHOD, threads=threads)

    def run_live(threads: int) -> None:
        run_stream(auricle.Locator(PAIR, RATE, method=METHOD, threads=threads), samples, 4, RATE // 100)

    print_row("eager PyTorch, the network alone, 4 s", 4, run_eager)
    print_row("`locate()`, 4 s", 4, partial(run_locate, 4))
    print_row("`locate()`, 60 s", 60, partial(run_locate, 60))
    print_row("`Locator`, causal, in 10 ms blocks", 4, run_live)
    with tempfile.TemporaryDirectory() as directory:
        soundfile.write(path := Path(directory, "minute.wav"), samples, RATE)
        run = partial(
            measure_command, "locate", path, "--array", "pair:0.08", "--method", METHOD, "--threads"
        )
        print_row(f"the command, 60 s, start-up included, {run(2)[1]:.0f} MB", 60, run)


def time_sphere() -> None:
    array = auricle.load_array("em32")
    job = partial(auricle.locate, make_recording(array, 20), array, sample_rate=RATE, method="mf-amnet")
    cells = (f"{20 / measure_min_s(3, partial(job, threads=threads)):.1f}" for threads in (1, 2))
    print(f"| MF-AMnet, `locate()`, 20 s on the em32 | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="also time a compiled training step")
    args = parser.parse_args()
    time_mamba()
    time_training(args.compile)
    time_locating()
    time_sphere()
