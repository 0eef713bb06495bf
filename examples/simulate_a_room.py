"""Play claps in a room from 45 degrees, and locate them with a ring of six microphones."""

import numpy as np

import auricle
from auricle.simulation import Room, render

ARRAY = "circle:6:0.046"
clap = np.random.default_rng(0).normal(size=4000) * np.exp(-np.arange(4000) / 200)
rendering = render(np.tile(clap, 8), Room.from_rt60([6, 5, 3], 0.5), ARRAY, [2, 2, 1.2], [3.5, 3.5, 1.6])
for source in auricle.locate(rendering.total, ARRAY, sample_rate=16000, static=True, sources=1):
    print(f"a source at {source.azimuth_deg:.0f} degrees")
