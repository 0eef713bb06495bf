"""Faults to inject into a recording (samples, channels) or its geometry, with the expected findings."""

import numpy as np
from waves import make_bursts


def replace_channel(sound, channel, signal):
    sound = sound.copy()
    sound[:, channel - 1] = signal
    return sound


def swap_channels(sound, first, second):
    return replace_channel(replace_channel(sound, first, sound[:, second - 1]), second, sound[:, first - 1])


# Finding kind, its channels (None for any), the change to the samples, and the scale of the geometry.
FAULTS = {
    "dead": ("dead", (2,), lambda x: replace_channel(x, 2, 0), 1),
    "clipped": ("clipped", (3,), lambda x: replace_channel(x, 3, x[:, 2].clip(-x.std(), x.std())), 1),
    "duplicated": ("duplicated", (1, 4), lambda x: replace_channel(x, 4, x[:, 0]), 1),
    "playback": ("playback", (5,), lambda x: replace_channel(x, 5, make_bursts(len(x) / 16000)), 1),
    "inverted": ("polarity", (2,), lambda x: replace_channel(x, 2, -x[:, 1]), 1),
    "swapped": ("order", (1, 4), lambda x: swap_channels(x, 1, 4), 1),
    "rotated": ("order", None, lambda x: np.roll(x, 2, axis=1), 1),
    "scale too large": ("scale", (), lambda x: x, 2),
    "scale too small": ("scale", (), lambda x: x, 0.4),
}
