"""Calibration in a room from pyroomacoustics."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.linalg import orthogonal_procrustes
from talkers import render_walk
from waves import add_noise, assert_one_source, make_bursts, make_ring, render_plane_wave

from auricle import InputError, calibrate, load_array, locate

POSITIONS = make_ring(5, 0.07) + 0.01 * np.array([[1, 0, 0], [0, -2, 0], [-1, 1, 0], [0, 0, 0], [0, 1, 0]])
GAINS = np.array([1, -1, 2, 1, 0.5])


@pytest.fixture(scope="module")
def walk():
    return render_walk(POSITIONS, 30) * GAINS


def compute_rms_mm(positions, is_aligned=True):
    centered = positions - positions.mean(axis=0)
    centered = centered @ orthogonal_procrustes(centered, POSITIONS)[0] if is_aligned else centered
    return 1000 * np.sqrt(np.square(centered - POSITIONS).sum(axis=1).mean())


def test_unknown_array_is_measured_and_oriented(walk):
    calibration = calibrate(walk, "unknown", sample_rate=16000, known_azimuth=30)
    assert compute_rms_mm(calibration.array.positions, is_aligned=False) < 4
    assert 0.0005 < calibration.uncertainty_m < 0.006
    assert (calibration.array.inverted, calibration.array.coverage.kind) == ((2,), "flat")
    np.testing.assert_allclose(calibration.array.gains_db, [0, 0, 6, 0, -6], atol=0.5)


def test_command_writes_an_array_that_locates_without_warnings(walk, run_cli):
    soundfile.write("walk.wav", walk / 4, 16000)
    rough = POSITIONS + np.random.default_rng(0).normal(0, 0.01, (5, 3)) * [1, 1, 0]
    Path("rough.json").write_text(json.dumps({"positions": rough.tolist()}))
    options = "--array", "rough.json", "--known-azimuth", 30, "--plot", "a.png"
    status, output, _ = run_cli("calibrate", "walk.wav", *options, "--out", "a.json")
    assert (status, output.count("inverted"), output.count("uncertainty")) == (0, 1, 1)
    assert compute_rms_mm(load_array("a.json").positions) < 4 < compute_rms_mm(rough)
    samples = add_noise(render_plane_wave(make_bursts(), POSITIONS, -100, 40)) * GAINS
    assert_one_source(locate(samples, "a.json", sample_rate=16000), -100, 40, 4)
    assert "overwritten" in run_cli("calibrate", "walk.wav", *options, "--out", "rough.json")[2]


def test_undetermined_geometry_is_refused(walk):
    shifted = np.column_stack([np.roll(channel, 9 * index**2) for index, channel in enumerate(walk.T)])
    for samples, cause in (
        (np.tile(walk[:19200], (6, 1)), "too few directions"),
        (add_noise(np.zeros((160000, 5))), "too little direct sound"),
        (walk * [1, 1, 0, 1, 1], "channel 3 is silent"),
        (shifted, "determine the geometry"),
        (walk[:, :2], "3 to 32 microphones"),
    ):
        with pytest.raises(InputError, match=cause):
            calibrate(samples, "unknown", sample_rate=16000)
