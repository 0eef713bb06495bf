"""The time-frequency grid of Pinna's patches."""

import numpy as np

from auricle.dsp.timebase import FRAME_SAMPLES, SAMPLE_RATE

STEPS_PER_FRAME = 8
STEP_SAMPLES = FRAME_SAMPLES // STEPS_PER_FRAME
BIN_HZ = SAMPLE_RATE / (2 * STEP_SAMPLES)
# The first bin of each band, and the end of the last. The bands are 1, 2, 4 and 7 bins wide.
BAND_EDGES = 3 + np.cumsum([0, *np.repeat((1, 2, 4, 7), (22, 18, 12, 12))])
BAND_COUNT = len(BAND_EDGES) - 1
