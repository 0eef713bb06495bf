"""Separation and the SRP-PHAT map against pyroomacoustics, on one core.

python benchmarks/separation_speed.py SET_DIRECTORY

The set is the yardstick's separate-static. Auricle's times include locating, and pyroomacoustics' do not.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import sys
from pathlib import Path

import numpy as np
import pyroomacoustics
import soundfile
from locate_speed import RATE, measure_min_s
from scipy import signal

import auricle
from auricle.geometry.directions import from_angles

directory = Path(sys.argv[1])
array = auricle.load_array(directory / "array.json")
clips = [soundfile.read(directory / f"{index:03}.wav", dtype="float32")[0] for index in range(2)]
talker_counts = 2, 3
azimuths_deg = np.arange(360)


def separate_files():
    for clip, count in zip(clips, talker_counts):
        auricle.separate(clip, array, sample_rate=RATE, sources=count, static=True, threads=1)


def separate_streams():
    for clip, count in zip(clips, talker_counts):
        separator = auricle.Separator(array, RATE, sources=count, threads=1)
        for block in np.split(clip, len(clip) // 160):
            separator.push(block)
        separator.flush()


def run_ilrma():
    for clip in clips:
        spectra = signal.stft(clip.T, nperseg=2048, noverlap=1536)[2].T
        signal.istft(pyroomacoustics.bss.ilrma(spectra, n_iter=30).T, nperseg=2048, noverlap=1536)


def compute_maps():
    for clip in clips:
        directions = from_angles(azimuths_deg)
        auricle.compute_spatial_spectrum(
            clip, array, sample_rate=RATE, method="srp-phat", directions=directions
        )


def run_srp():
    estimator = pyroomacoustics.doa.SRP(array.positions.T, RATE, 256, azimuth=np.radians(azimuths_deg))
    for clip in clips:
        spectra = signal.stft(clip.T, nperseg=256, noverlap=176)[2]
        for start in range(0, spectra.shape[2] - 20, 20):
            estimator.locate_sources(spectra[..., start : start + 20], freq_bins=np.arange(4, 119))


duration_s = sum(map(len, clips)) / RATE
for job, repeats in (
    (separate_files, 4),
    (separate_streams, 3),
    (run_ilrma, 1),
    (compute_maps, 4),
    (run_srp, 1),
):
    print(f"{job.__name__}: {1e3 * measure_min_s(repeats, job) / duration_s:.1f} ms per second of audio")
