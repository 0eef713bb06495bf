"""Estimated azimuths plotted over the ground truth."""

import numpy as np
from matplotlib.axes import Axes

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.timebase import frame_to_time


def draw_against_truth(
    axes: Axes,
    true_frames: IntArray,
    true_deg: FloatArray,
    time_s: FloatArray,
    track: IntArray,
    azimuth_deg: FloatArray,
) -> None:
    """Draw ground-truth and estimated azimuths over time.

    Args:
        axes: The target axes.
        true_frames: Frame index of each label, shape (labels,).
        true_deg: Azimuth of each label, shape (labels,).
        time_s: Time of each estimate, shape (rows,).
        track: Track id of each estimate, shape (rows,).
        azimuth_deg: Azimuth of each estimate, shape (rows,).
    """
    true_s = frame_to_time(true_frames)
    axes.scatter(true_s, true_deg, 110, "0.85", marker="s", linewidths=0, label="truth")
    for track_id in np.unique(track):
        mask = track == track_id
        axes.scatter(
            time_s[mask], azimuth_deg[mask], 14, label=f"track {track_id}" if track_id <= 6 else None
        )
    axes.set(xlabel="time (s)", ylabel="azimuth (°)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    axes.grid(alpha=0.3)
