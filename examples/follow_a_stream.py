"""Follow two simulated talkers in blocks of 20 ms, as a sound card would deliver them."""

import auricle
from auricle.simulation import Scenes

scene = Scenes("circle-moving")[0]
locator = auricle.Locator(scene.array, sample_rate=16000)
for start in range(0, len(scene.audio), 320):
    for frame in locator.push(scene.audio[start : start + 320]):
        for source in frame.sources:
            print(f"{frame.time_s:.2f} s: track {source.track} at {source.azimuth_deg:.0f} degrees")
