"""Time each method against pyroomacoustics on one core.

python benchmarks/locate_speed.py [--method M...] [--rate HZ] [--skip-baseline]

Both sides turn samples in memory into two directions every 0.1 s. Auricle also tracks them, and its
time includes the STFT; pyroomacoustics' does not. Neither is charged for building its tables.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

import auricle
from auricle.geometry.directions import from_angles

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
import peer

RATE = 16000
ARRAYS = ("pair:0.08", "circle:4:0.032", "circle:8:0.05", "em32")
COUNTERPARTS = dict.fromkeys(
    ["pinna", "pinna-large", "srp-phat", "gcc-phat", "intensity"], "SRP"
) | dict.fromkeys(["music", "mvdr", "dpd-music"], "NormMUSIC")


def measure_min_s(repeats: int, job: Callable[[], object]) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def make_recording(array: auricle.Array, seconds: int) -> np.ndarray:
    """Return two sources of noise bursts in sensor noise, shape (samples, microphones)."""
    rng = np.random.default_rng(0)
    bursts = rng.normal(size=(2, seconds * RATE)) * np.repeat(
        rng.random((2, seconds * 10)) ** 3, 1600, axis=1
    )
    response = array.response(np.fft.rfftfreq(seconds * RATE, 1 / RATE), from_angles([40, 125], 10))
    samples = np.fft.irfft(np.einsum("fms,sf->fm", response, np.fft.rfft(bursts)), axis=0)
    return np.ascontiguousarray(0.05 * (samples + rng.normal(0, 0.03, samples.shape)), np.float32)


def stream(samples: np.ndarray, array: auricle.Array, rate: int, method: str) -> None:
    """Push `samples` through a `Locator` in blocks of 10 ms."""
    locator = auricle.Locator(array, rate, method=method, sources=2, threads=1)
    for start in range(0, len(samples), rate // 100):
        locator.push(samples[start : start + rate // 100])


def measure_baseline_cost(array: auricle.Array, samples: np.ndarray, method: str) -> float:
    """Return pyroomacoustics' seconds per second of audio: ten estimates, each from 0.5 s."""
    baffle = "rigid-sphere" if array.name == "em32" else "open"
    estimator = peer.create_estimator({"positions": array.positions, "baffle": baffle}, method)
    spectra = signal.stft(samples[: RATE // 2].T, nperseg=peer.FFT, noverlap=peer.FFT - peer.HOP)[2]
    count = min(2, array.microphone_count - 1)
    job = partial(estimator.locate_sources, spectra, num_src=count, freq_range=[300, 7000])
    return 10 * measure_min_s(2 if array.name == "em32" else 20, job)


def time_methods(methods: list[str], rate: int, with_baseline: bool) -> None:
    print("| microphones | method | file, ms per s (times pyroomacoustics) | stream |")
    print("|---" * 4 + "|")
    for array in map(auricle.load_array, ARRAYS):
        seconds = 20
        samples = make_recording(array, seconds)
        baseline = {
            name: measure_baseline_cost(array, samples, name) if with_baseline else np.nan
            for name in ("SRP", "NormMUSIC")
        }
        samples = soxr.resample(samples, RATE, rate)
        for method in methods:
            jobs = (
                partial(
                    auricle.locate, samples, array, sample_rate=rate, method=method, sources=2, threads=1
                ),
                partial(stream, samples, array, rate, method),
            )
            costs = (measure_min_s(3, job) / seconds for job in jobs)
            cells = " | ".join(
                f"{1e3 * cost:.1f} ({baseline[COUNTERPARTS[method]] / cost:.0f})" for cost in costs
            )
            print(f"| {array.microphone_count} | `{method}` | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", nargs="+", choices=COUNTERPARTS, default=list(COUNTERPARTS))
    parser.add_argument("--rate", type=int, default=RATE)
    parser.add_argument("--skip-baseline", action="store_true")
    args = parser.parse_args()
    time_methods(args.method, args.rate, not args.skip_baseline)
