"""Fit the weights in `auricle.methods.classical.confidence` to labelled directories with per-frame truth.

python benchmarks/calibrate.py DIR...

Use validation scenes, never test sets. Noise-only recordings (sensor and diffuse noise, stationary and
fluctuating) are added for the first arrays, and a false alarm in them has 30 times the weight.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment, minimize

import auricle
from auricle.dsp.probability import logistic
from auricle.dsp.timebase import time_to_frame
from auricle.methods.classical.confidence import EXISTENCE_WEIGHTS, compute_confidence_features
from auricle.methods.protocol import EstimatorConfig
from auricle.methods.registry import find_method

sys.path.insert(0, str(Path(__file__).parent / "yardstick"))
import scenes
import score

CONFIG = EstimatorConfig(candidate_count=4, band_hz=None, max_frequency_hz=7600, causal=False)
GATE_DEG = 15
FALSE_ALARM_WEIGHT = 30
NOISE_ARRAY_COUNT = 12


def build_examples(array: auricle.Array, samples: np.ndarray, truth: dict, weight: float) -> np.ndarray:
    """Return one row per candidate: whether it is correct, its weight, and its features."""
    differences = np.diff(samples, axis=0, prepend=samples[:1]).T.astype(np.float32, order="C")
    method = find_method("music" if array.coverage.kind in ("line", "flat") else "srp-phat")
    peaks = method.create_estimator(array, CONFIG).find_peaks(differences, final=True)
    is_correct = np.zeros(peaks.directions.shape[:2])
    for time_s, sources in truth.items():
        frame = time_to_frame(time_s)
        errors = score.compute_angles(sources[:, :3], peaks.directions[frame], array.positions)
        costs = np.where(errors > GATE_DEG, 1000, errors + 15 * np.arange(CONFIG.candidate_count))
        rows, columns = linear_sum_assignment(costs)
        is_correct[frame, columns] = errors[rows, columns] <= GATE_DEG
    features = np.concatenate(compute_confidence_features(peaks, array.microphone_count), axis=2)
    return np.column_stack(
        [is_correct.ravel(), np.full(is_correct.size, weight), features.reshape(is_correct.size, -1)]
    )


def generate_noise(array: auricle.Array, rng: np.random.Generator) -> Iterator[np.ndarray]:
    description = {"positions": array.positions, "baffle": "open"}
    for kind in ("white", "diffuse"):
        yield scenes.sample_noise(kind, description, 480_000, rng).T
        noise = scenes.sample_noise(kind, description, 160_000, rng).T
        yield noise * np.repeat(rng.random((50, 1)) ** 2, 3200, axis=0)


def fit_weights(examples: np.ndarray) -> list[np.ndarray]:
    is_correct = examples[:, 0] > 0
    sample_weights = examples[:, 1] / len(examples)
    split = len(EXISTENCE_WEIGHTS)
    existence_features, activity_features = np.split(examples[:, 2:], [split], axis=1)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        existence = logistic(existence_features @ weights[:split])
        activity = logistic(activity_features @ weights[split:])
        probability = np.clip(existence * activity, 1e-12, 1 - 1e-9)
        slope = sample_weights * np.where(is_correct, -1, probability / (1 - probability))
        gradient = np.concatenate(
            [(slope * (1 - existence)) @ existence_features, (slope * (1 - activity)) @ activity_features]
        )
        return -sample_weights @ np.log(np.where(is_correct, probability, 1 - probability)), gradient

    # Only the biases may be negative: more evidence must never lower the confidence.
    bounds = [(None if index in (0, split) else 0, None) for index in range(examples.shape[1] - 2)]
    result = minimize(
        compute_loss_and_gradient,
        np.zeros(len(bounds)),
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        tol=1e-11,
    )
    return np.split(result.x, [split])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    tables = []
    noise_arrays = {auricle.load_array("pair:0.04"): None}  # The array with the most false alarms.
    for path in sorted(
        path for directory in parser.parse_args().directories for path in directory.rglob("*.wav")
    ):
        array = auricle.load_array(path.with_name("array.json"))
        if array.is_ambisonic:  # The scorer needs positions.
            continue
        if len(noise_arrays) < NOISE_ARRAY_COUNT:
            noise_arrays[array] = None
        truth = score.read_frames(path.with_suffix(".truth.csv"))
        samples = soundfile.read(path)[0][:, array.channel_indices]
        tables.append(build_examples(array, samples, truth, 1))
    rng = np.random.default_rng(0)
    for array in noise_arrays:
        tables += [
            build_examples(array, noise, {}, FALSE_ALARM_WEIGHT) for noise in generate_noise(array, rng)
        ]
    for name, weights in zip(("EXISTENCE_WEIGHTS", "ACTIVITY_WEIGHTS"), fit_weights(np.concatenate(tables))):
        print(f"{name} = np.array({weights.round(2).tolist()})")


if __name__ == "__main__":
    main()
