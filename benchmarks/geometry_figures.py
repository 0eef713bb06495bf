"""The accuracy of `calibrate` and `triangulate`, in pyroomacoustics rooms.

python benchmarks/geometry_figures.py --speech SPEECH [--scenes 8] [--measured SET_DIRECTORY]

The measured set is a labelled directory of one array, whose positions are then stated 15 mm off.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.spatial.distance import pdist

import auricle
from auricle.calibration.solver import align_positions
from auricle.datasets.discovery import find_recordings
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import time_to_frame
from auricle.evaluation import evaluate

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
import scenes
import separation_scenes

RATE = 16000
SEED = 1000
WALK_STOPS = 40
STOP_SAMPLES = 24000
RING = "circle:4:0.032"
CLOCK_OFFSET_SAMPLES = 640


def align_to_truth(positions, true_positions):
    center = true_positions.mean(axis=0)
    return align_positions(positions - positions.mean(axis=0), true_positions - center) + center


def measure_error_mm(positions, true_positions):
    errors = align_to_truth(positions, true_positions) - true_positions
    return 1e3 * np.sqrt(np.square(errors).sum(axis=1).mean())


def render_walk(positions, speakers, rng):
    """Return 60 s of a talker at 40 points of two laps round the array, at an SNR of 20 to 30 dB."""
    room_size = rng.uniform([4.5, 4.5, 2.6], [8, 7, 3.4])
    center = np.r_[room_size[:2] * rng.uniform(0.42, 0.58, 2), rng.uniform(0.8, 1.4)]
    angles = np.linspace(0, 4 * np.pi, WALK_STOPS, endpoint=False)
    radii_m = 1.4 + 0.3 * np.sin(0.7 * np.arange(WALK_STOPS))
    stops = np.c_[
        center[0] + radii_m * np.cos(angles), center[1] + radii_m * np.sin(angles), 1.6 + 0 * angles
    ]
    model = separation_scenes.ImageSourceModel(
        room_size, rng.uniform(0.25, 0.5), stops[0], center + positions
    )
    audio = np.zeros((len(positions), WALK_STOPS * STOP_SAMPLES))
    for index, stop in enumerate(stops):
        (dry,) = separation_scenes.draw_speech_clips(speakers, 1, STOP_SAMPLES, rng)
        for early in (True, False):
            target = audio[:, index * STOP_SAMPLES :]
            wet = signal.fftconvolve(dry[None], model.compute_responses(stop, early), axes=1)
            target[:, : wet.shape[1]] += wet[:, : target.shape[1]]
    array = {"positions": positions.tolist(), "baffle": "open"}
    noise = scenes.sample_noise(str(rng.choice(scenes.MIXED)), array, audio.shape[1], rng)
    return 0.05 * (audio / audio.std() + noise * 10 ** (-rng.uniform(20, 30) / 20)).T


def report_calibration_from_nothing(speakers, scene_count):
    for index in range(scene_count):
        rng = np.random.default_rng(SEED + index)
        positions = np.zeros((4 + index % 5, 3))
        while pdist(positions).min() < 0.025:
            positions = rng.uniform(-0.1, 0.1, positions.shape) * [1, 1, (1, 0, 0.6)[index % 3]]
        audio = render_walk(positions, speakers, rng)
        start_time = time.process_time()
        try:
            result = auricle.calibrate(audio, "unknown", sample_rate=RATE)
            outcome = f"{measure_error_mm(result.array.positions, positions):.1f} mm"
        except auricle.InputError as error:
            outcome = f"refused ({error})"
        print(f"{len(positions)} microphones: {outcome} in {time.process_time() - start_time:.1f} s")


def report_measured_calibration(directory):
    recordings = find_recordings(directory)
    positions = recordings[0].array.positions
    for seed in range(SEED, SEED + 3):
        stated = positions + 0.015 * normalize(np.random.default_rng(seed).normal(size=positions.shape))
        found = auricle.calibrate([recording.path for recording in recordings], stated).array.positions
        arrays = map(auricle.load_array, (positions, stated, align_to_truth(found, positions)))
        scores = [
            evaluate([recording._replace(array=array) for recording in recordings], count_given=True).acc10
            for array in arrays
        ]
        print(
            f"measured: {measure_error_mm(found, positions):.1f} mm; Acc10 true, stated, found",
            np.round(scores, 1),
        )


def report_triangulation(speakers, scene_count):
    errors_m = []
    active_count = 0
    sample_count = 8 * RATE + separation_scenes.PRE_ROLL_SAMPLES
    for index in range(scene_count):
        rng = np.random.default_rng(SEED + index)
        room_size = rng.uniform([6, 5, 2.7], [8, 7, 3.3])
        rt60_s = rng.uniform(0.25, 0.5)
        centers = np.array([[room_size[0] / 2 + offset_m, 1, 1] for offset_m in (-1.5, 1.5)])
        microphones = np.vstack([center + auricle.load_array(RING).positions for center in centers])
        audio = 0.1 * rng.normal(size=(8, 8 * RATE))
        paths = []
        for dry in separation_scenes.draw_speech_clips(speakers, 2, sample_count, rng):
            start, end = rng.uniform([1, 2.2], room_size[:2] - 0.7, (2, 2))
            end = start + (end - start) * min(1, 3 / np.linalg.norm(end - start))
            path = np.c_[np.linspace(start, end, sample_count), np.full(sample_count, rng.uniform(1.4, 1.7))]
            wet, _ = separation_scenes.render_simulated_source(dry, path, room_size, rt60_s, microphones)
            audio += wet / wet.std()
            paths.append(path[separation_scenes.PRE_ROLL_SAMPLES + 800 :: 1600, :2])
            active_count += scenes.detect_activity(dry[separation_scenes.PRE_ROLL_SAMPLES :]).sum()
        site = {"arrays": [{"array": RING, "position_m": center.tolist()} for center in centers]}
        recordings = [0.05 * audio[:4].T, 0.05 * np.roll(audio[4:].T, CLOCK_OFFSET_SAMPLES, axis=0)]
        rows = auricle.triangulate(site, recordings, sample_rate=RATE)
        offsets_m = np.array(paths)[:, time_to_frame(rows.time_s)] - np.c_[rows.x_m, rows.y_m]
        errors_m += np.linalg.norm(offsets_m, axis=2).min(axis=0).tolist()
    shares = [f"{100 * np.mean(np.array(errors_m) > limit_m):.1f}% over {limit_m} m" for limit_m in (0.5, 1)]
    print(
        f"triangulate: {len(errors_m)} rows for {active_count} labels; median {np.median(errors_m):.2f} m,",
        *shares,
    )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--speech", type=Path, required=True)
parser.add_argument("--scenes", type=int, default=8)
parser.add_argument("--measured", type=Path)
args = parser.parse_args()
speakers = scenes.list_speakers(args.speech)
if args.measured:
    report_measured_calibration(args.measured)
report_triangulation(speakers, args.scenes)
report_calibration_from_nothing(speakers, args.scenes)
