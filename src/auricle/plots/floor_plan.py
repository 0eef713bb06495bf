"""Triangulated tracks, seen from above."""

import numpy as np
from matplotlib.figure import Figure

from auricle.arraytypes import FloatArray, IntArray
from auricle.plots.tracks import COLORS, MINOR_TRACK_COLOR, select_major_ids


def draw_floor_plan(
    figure: Figure, origins_m: FloatArray, fronts: FloatArray, tracks: IntArray, table: FloatArray
) -> None:
    """Draw arrays and tracks on `figure`. Each track's points grow with time.

    Args:
        figure: An empty figure.
        origins_m: The arrays' positions, shape (arrays, 3).
        fronts: The directions of their 0 degrees, likewise.
        tracks: Each row's track id.
        table: Time, x and y, shape (rows, 3).
    """
    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    major_ids = select_major_ids(tracks)
    _, x_m, y_m = table[~np.isin(tracks, major_ids)].T
    axes.scatter(x_m, y_m, 6, MINOR_TRACK_COLOR, lw=0)
    for track, color in zip(major_ids, COLORS):
        time_s, x_m, y_m = table[tracks == track].T
        label = f"track {track}: {time_s[0]:.1f} to {time_s[-1]:.1f} s"
        axes.scatter(x_m, y_m, np.linspace(6, 40, len(time_s)), color=color, alpha=0.7, lw=0, label=label)
    axes.quiver(*origins_m[:, :2].T, *fronts[:, :2].T, color="0.2", scale=18, width=0.004)
    badge = {"boxstyle": "square,pad=0.3", "facecolor": "0.2", "edgecolor": "white"}
    for number, (x_m, y_m, _) in enumerate(origins_m, 1):
        axes.text(x_m, y_m, str(number), color="white", weight="bold", ha="center", va="center", bbox=badge)
    axes.margins(0.15)
    axes.set_aspect("equal", "datalim")
    axes.set(xlabel="x (m)", ylabel="y (m)", title="Arrays and sources from above; points grow with time")
    axes.grid(alpha=0.3)
    if major_ids:
        figure.legend(loc="outside right upper", frameon=False)
