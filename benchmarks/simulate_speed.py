"""Time the simulator on one core, beside pyroomacoustics.

python benchmarks/simulate_speed.py [--speech DIR]
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
from functools import partial

import numpy as np
import pyroomacoustics as pra
from locate_speed import measure_min_s
from scipy import signal

from auricle.simulation import Acoustics, Room, Scenes, Trajectory, impulse_response, render
from auricle.simulation.recipe import list_built_in_recipes

pra.constants.set("num_threads", 1)
pra.constants.set("rir_hpf_enable", False)
SIZE = [7, 6, 4]
RT60_S = 0.6
CENTER = np.array([3.2, 2.1, 1.5])
PAIR = np.array([[-0.04, 0, 0], [0.04, 0, 0]])
PATH = np.linspace([1.5, 4.5, 1.5], [5.5, 4.0, 1.5], 50)
SOUND = np.random.default_rng(0).normal(size=4 * 16000)


def compute_baseline_response(
    source: np.ndarray, microphones: np.ndarray = PAIR, rt60_s: float = RT60_S
) -> list:
    absorption, order = pra.inverse_sabine(rt60_s, SIZE)
    room = pra.ShoeBox(SIZE, fs=16000, materials=pra.Material(absorption), max_order=order)
    room.add_source(source).add_microphone_array((CENTER + microphones).T).compute_rir()
    return [response for (response,) in room.rir]


def render_baseline_clip() -> np.ndarray:
    """Convolve each segment of the sound with the response at one point of the path."""
    output = np.zeros((2, 3 * len(SOUND)))
    hop = len(SOUND) // len(PATH)
    for start, source in zip(range(0, len(SOUND), hop), PATH):
        for channel, response in zip(output, compute_baseline_response(source)):
            segment = signal.fftconvolve(SOUND[start : start + hop], response)
            channel[start : start + len(segment)] += segment
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", help="default: the synthetic voice")
    speech = parser.parse_args().speech

    print("| job | ms | pyroomacoustics, ms | ratio |\n|---|---|---|---|")

    def compare(job: str, auricle_s: float, reference_s: float) -> None:
        print(
            f"| {job} | {1e3 * auricle_s:.1f} | {1e3 * reference_s:.0f} | {reference_s / auricle_s:.1f} |",
            flush=True,
        )

    clip = partial(render, SOUND, Room.from_rt60(SIZE, RT60_S), PAIR, CENTER, Trajectory(PATH))
    baseline_s = measure_min_s(2, render_baseline_clip)
    compare("moving clip, fast mode", measure_min_s(10, clip), baseline_s)
    compare("moving clip, exact mode", measure_min_s(2, partial(clip, Acoustics(exact=True))), baseline_s)
    for count, rt60_s in ((2, 0.2), (2, 0.6), (8, 0.6), (32, 0.6), (2, 1.2)):
        microphones = np.outer(np.arange(count) - (count - 1) / 2, [0.04, 0, 0])
        same_images = Acoustics(exact=True, max_order=pra.inverse_sabine(rt60_s, SIZE)[1])
        auricle_job = partial(
            impulse_response, Room.from_rt60(SIZE, rt60_s), microphones, CENTER, PATH[0], same_images
        )
        baseline_job = partial(compute_baseline_response, PATH[0], microphones, rt60_s)
        compare(
            f"exact response, {count} microphones, RT60 {rt60_s} s",
            measure_min_s(5, auricle_job),
            measure_min_s(3, baseline_job),
        )

    print("\n| recipe | times real time |\n|---|---|")
    for name in list_built_in_recipes():
        scenes = Scenes(name, split="valid", speech=speech)
        count = 60
        seconds = measure_min_s(
            2, lambda scenes=scenes, count=count: [len(scenes[index].audio) for index in range(count)]
        )
        print(f"| `{name}` | {count * scenes.recipe.seconds / seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
