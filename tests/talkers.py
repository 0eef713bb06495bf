"""Synthetic talkers, and the score of their separation."""

import numpy as np
import pyroomacoustics
from waves import RING, add_noise, make_bursts, render_plane_wave, to_unit_vector

from auricle.simulation.voice import synthesize_voice


def make_voice(duration_s, seed):
    sound = synthesize_voice(round(16000 * duration_s), np.random.default_rng(seed))
    return 0.03 * sound / sound.std()


def render_talkers(duration_s, azimuths, positions=RING, render=render_plane_wave):
    """Return the mixture, and each talker's image at the first microphone."""
    images = [
        render(make_voice(duration_s, seed), positions, azimuth) for seed, azimuth in enumerate(azimuths)
    ]
    return add_noise(sum(images)), [image[:, 0] for image in images]


def compute_snr_db(estimate, reference):
    """Scale and timing count as errors."""
    return 10 * np.log10(np.square(reference).sum() / np.square(estimate - reference).sum())


def render_walk(positions, start_deg):
    """Return a source that starts at `start_deg`, and goes once round the array in 16 steps, in a room."""
    center = np.array([3.1, 2.4, 1.0])
    room = pyroomacoustics.ShoeBox([6, 5, 2.8], 16000, materials=pyroomacoustics.Material(0.35), max_order=14)
    for step in range(16):
        position = center + 1.5 * to_unit_vector(start_deg + 22.5 * step, 20)
        room.add_source(position, make_bursts(1.2, step), 1.2 * step)
    room.add_microphone_array((center + positions).T)
    room.simulate()
    return add_noise(room.mic_array.signals.T)
