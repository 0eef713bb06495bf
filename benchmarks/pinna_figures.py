"""Figures for Pinna beyond `auricle evaluate`: calibration, speech, noise alone, bodies and other sounds.

python benchmarks/pinna_figures.py --speech SPEECH --sets SETS [--sounds SOUNDS] [--picture docs/tracks.png]
"""

import argparse
from pathlib import Path

import numpy as np

import auricle
from auricle.datasets.discovery import find_recordings
from auricle.datasets.labels import Truth
from auricle.dsp.linalg import normalize
from auricle.dsp.timebase import time_to_frame
from auricle.evaluation.matching import HIT_DEG, match_tracks, project_observable
from auricle.evaluation.metrics import compute_scores
from auricle.geometry.directions import from_angles, to_angles
from auricle.plots.figures import open_figure
from auricle.plots.truth import draw_against_truth
from auricle.simulation import Scenes, noise
from auricle.simulation.recipe import load_recipe_with_overrides

RATE = 16000


def report_calibration(sets: Path) -> None:
    confidence = []
    is_correct = []
    for name in ("pair-moving", "circle-moving", "circle-turns"):
        for path, array, _, truth, *_ in find_recordings(sets / name):
            tracks = auricle.locate(path, array, min_confidence=0.25)
            found = project_observable(
                from_angles(tracks.azimuth_deg, np.nan_to_num(tracks.elevation_deg)), array.coverage
            )
            near = found @ project_observable(truth.directions, array.coverage).T > np.cos(
                np.radians(HIT_DEG)
            )
            is_correct += (
                (near & (time_to_frame(tracks.time_s)[:, None] == truth.frames)).any(axis=1).tolist()
            )
            confidence += tracks.confidence.tolist()
    print("| confidence, within 0.05 | rows | right, % |\n|---|---|---|")
    for center in (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0):
        in_bin = np.array(is_correct)[np.abs(np.array(confidence) - center) <= 0.05]
        print(f"| {center} | {len(in_bin)} | {100 * in_bin.mean():.0f} |")


def report_speech_filter(sets: Path) -> None:
    """Count the rows of `meeting` that lie at an active talker, and those far from every talker's seat."""
    counts = np.zeros((2, 2))
    for path, array, _, truth, *_ in find_recordings(sets / "meeting"):
        for speech_only in (False, True):
            tracks = auricle.locate(path, array, speech_only=speech_only)
            found = project_observable(from_angles(tracks.azimuth_deg, tracks.elevation_deg), array.coverage)
            near = found @ project_observable(truth.directions, array.coverage).T > np.cos(
                np.radians(HIT_DEG)
            )
            is_talker = (near & (time_to_frame(tracks.time_s)[:, None] == truth.frames)).any(axis=1)
            counts[int(speech_only)] += is_talker.sum(), (~near.any(axis=1)).sum()
    print("\n| rows | all | with --speech-only |\n|---|---|---|")
    for label, (total, kept) in zip(("talkers", "other sounds"), counts.T):
        print(f"| {label} | {total:.0f} | {kept:.0f} |", flush=True)


def report_false_alarms(minutes: int) -> None:
    print("\n| frames with a row, % | white | pink | diffuse |\n|---|---|---|---|")
    for name in ("pair:0.08", "circle:4:0.032"):
        array = auricle.load_array(name)
        rng = np.random.default_rng(0)
        samples = minutes * 60 * RATE
        sounds = (
            noise.sample_white(array.microphone_count, samples, rng),
            noise.sample_pink(array.microphone_count, samples, rng),
            noise.sample_diffuse_pink(array, samples, rng),
        )
        counts = (len(set(auricle.locate(sound, array, sample_rate=RATE).time_s)) for sound in sounds)
        print(f"| `{name}` | {' | '.join(f'{count / minutes / 6:.2f}' for count in counts)} |", flush=True)


def report_scene_types(speech: str, sounds: str | None, count: int) -> None:
    cases = {
        "speech, in free air": {},
        "speech, on a solid sphere": {"faults.baffle": 1},
        "other sounds, in free air": {"sources.other_sounds" if sounds else "sources.synthetic_sounds": 1},
    }
    print("\n| one source | Acc10, count given | F15 | rows that are speech, % |\n|---|---|---|---|")
    for label, overrides in cases.items():
        recipe = load_recipe_with_overrides(
            "circle-moving", {"array.name": "circle:6:0.046", "sources.count": 1, **overrides}
        )
        generated = Scenes(recipe, speech=speech, sounds=sounds)
        given = []
        found = []
        is_speech = []
        for scene in (generated[index] for index in range(count)):
            frames, sources = np.nonzero(scene.active.T)
            truth = Truth(frames, sources, normalize(scene.offsets_m[sources, frames]), static=False)
            for matches, options in ((given, {"sources": 1, "min_confidence": 0}), (found, {})):
                tracks = auricle.locate(scene.audio, scene.array, sample_rate=RATE, **options)
                matches.append(match_tracks(truth, tracks))
            is_speech += (tracks.speech_probability >= 0.5).tolist()
        cells = compute_scores(given).acc10, compute_scores(found).f15, 100 * np.mean(is_speech)
        print(f"| {label} | {' | '.join(f'{cell:.1f}' for cell in cells)} |", flush=True)


def draw_example(sets: Path, path: Path) -> None:
    recording = find_recordings(sets / "circle-turns")[0]
    with open_figure(path, (10, 5)) as figure:
        figure.set_layout_engine("constrained")
        for axes, method in zip(figure.subplots(2, 1, sharex=True, sharey=True), ("pinna", "music")):
            tracks = auricle.locate(recording.path, recording.array, method=method)
            truth = recording.truth
            true_deg = to_angles(truth.directions)[0]
            draw_against_truth(axes, truth.frames, true_deg, tracks.time_s, tracks.track, tracks.azimuth_deg)
            axes.set_title(method, loc="left")
            axes.label_outer()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speech", required=True)
    parser.add_argument("--sounds", help="that the network has not trained on (default: synthetic ones)")
    parser.add_argument("--sets", type=Path, required=True, help="holds the yardstick's sets")
    parser.add_argument("--picture", type=Path, help="draw the first recording of circle-turns")
    args = parser.parse_args()
    if args.picture:
        draw_example(args.sets, args.picture)
    report_calibration(args.sets)
    report_speech_filter(args.sets)
    report_scene_types(args.speech, args.sounds, count=32)
    report_false_alarms(minutes=3)
