"""Direction over time below the spectrogram, with a polar histogram."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from auricle.arraytypes import FloatArray, IntArray
from auricle.dsp.spectrogram import Spectrogram
from auricle.dsp.timebase import FRAMES_PER_SECOND, SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.geometry.directions import from_angles, to_angles, wrap_deg

_TIME, _TRACK, _AZIMUTH, _ELEVATION, _CONFIDENCE, _SPEECH = range(6)
COLORS = [colormaps["tab10"](index) for index in (0, 1, 2, 3, 4, 5, 6, 8, 9)]
_MAX_PAUSE_S = 0.65  # Between the rows of one bar.
MINOR_TRACK_COLOR = "0.6"  # For all but the nine longest tracks.


def draw_tracks(
    figure: Figure, title: str, table: FloatArray, spectrogram: Spectrogram, array: Array, start_s: float
) -> None:
    """Draw the tracks of one recording.

    Args:
        figure: An empty figure.
        title: Drawn literally.
        table: Time, track, azimuth, elevation, confidence and speech probability, NaN where unknown, shape
            (rows, 6).
        spectrogram: Drawn above the tracks.
        array: Determines which angles are shown, and their ranges.
        start_s: The time of the spectrogram's start.
    """
    coverage = array.coverage
    angles = [_ELEVATION] if coverage.is_vertical_line else [_AZIMUTH]
    angles += [_ELEVATION] if coverage.kind in ("flat", "sphere") else []
    grid = figure.add_gridspec(
        2 + len(angles), 1, height_ratios=[*[1, 2.2, 1][: 1 + len(angles)], 0.8],
        left=0.075, right=0.73, top=0.92, bottom=0.09, hspace=0.1,
    )  # fmt: skip
    top, *panels, timeline = grid.subplots(sharex=True, squeeze=False).ravel()
    top.set_title(title, loc="left", parse_math=False)
    _draw_spectrogram(top, spectrogram, start_s)
    polar_axes = figure.add_axes((0.775, 0.55, 0.19, 0.34), projection="polar")
    polar_axes.set(ylim=(0, 1), yticks=[], xticks=np.radians([0, 90, 180, 270]))
    polar_axes.set_xticklabels(["0°", "90°", "180°", "-90°"], fontsize=9)
    polar_axes.set_title("from the side" if coverage.is_vertical_line else "from above", fontsize=10, pad=14)

    major_ids = select_major_ids(table[:, _TRACK].astype(int))
    groups: list[tuple[FloatArray, Any]] = [(table[~np.isin(table[:, _TRACK], major_ids)], MINOR_TRACK_COLOR)]
    groups += [(table[table[:, _TRACK] == track], color) for track, color in zip(major_ids, COLORS)]
    for rows, color in groups:
        for panel, angle in zip(panels, angles):
            _draw_rows(panel, rows, angle, color)
        for angle_deg in np.unique(rows[:, angles[0]].round())[:, None] if len(rows) == 1 else []:
            polar_axes.plot(np.radians([*angle_deg, *angle_deg]), [0, 0.9], color=color, linewidth=3)
        if len(rows) > 1:
            histogram, edges = np.histogram(rows[:, angles[0]] + 2.5, np.arange(-180, 186, 5))
            used = histogram > 0
            height = np.sqrt(histogram[used] / histogram.max())
            polar_axes.bar(
                np.radians(edges[:-1][used]), 0.95 * height, np.radians(5), color=color, alpha=0.85
            )

    for panel, angle in zip(panels, angles):
        _configure_axis(panel, angle, array)
    _draw_timeline(timeline, groups[1:], start_s + spectrogram.duration_s)
    timeline.set(xlabel="time (s)", xlim=(start_s, start_s + spectrogram.duration_s))
    handles = [Line2D([], [], color=color, marker="o", linestyle="") for _, color in groups[1:]]
    labels = [_describe_track(rows, angles[0]) for rows, _ in groups[1:]]
    if labels:
        figure.legend(handles, labels, loc="upper left", bbox_to_anchor=(0.74, 0.48), frameon=False)
    else:
        panels[0].text(0.5, 0.5, "no source found", transform=panels[0].transAxes, ha="center")


def select_major_ids(tracks: IntArray) -> list[int]:
    """Return the sorted ids with the most rows in `tracks`, as many as there are COLORS."""
    ids, counts = np.unique(tracks, return_counts=True)
    return sorted(ids[np.argsort(-counts, kind="stable")[: len(COLORS)]].tolist())


def _draw_spectrogram(axes: Axes, spectrogram: Spectrogram, start_s: float) -> None:
    level_db = 10 * np.log10(spectrogram.power.T + 1e-30)
    max_level_db = np.percentile(level_db, 99.8)
    extent = (start_s, start_s + len(spectrogram.power) * spectrogram.column_s, 0, SAMPLE_RATE / 2000)
    axes.imshow(
        level_db,
        origin="lower",
        aspect="auto",
        extent=extent,
        cmap="magma",
        vmin=max_level_db - 50,
        vmax=max_level_db,
    )
    axes.set(ylabel="kHz", yticks=[0, 4, 8])


def _draw_rows(axes: Axes, rows: FloatArray, angle: int, color: Any) -> None:
    if len(rows) == 1 and np.isnan(rows[0, _TIME]):
        axes.axhline(rows[0, angle], color=color, linewidth=3)
    elif len(rows):
        size = 4 + 26 * rows[:, _CONFIDENCE] ** 2
        is_dense = len(rows) > 2000
        axes.scatter(
            rows[:, _TIME], rows[:, angle], size / (1 + 3 * is_dense), color=color, lw=0, rasterized=is_dense
        )


def _draw_timeline(axes: Axes, groups: list[tuple[FloatArray, Any]], duration_s: float) -> None:
    """Draw a lane per track of `groups`, with solid bars for speech and pale ones for other sounds."""
    for lane, (rows, color) in enumerate(groups):
        time_s = rows[:, _TIME]
        breaks = np.flatnonzero(np.diff(time_s) > _MAX_PAUSE_S) + 1
        margin_s = 0.5 / FRAMES_PER_SECOND
        spans = [
            (float(part[0]) - margin_s, float(np.ptp(part)) + 2 * margin_s)
            for part in np.split(time_s, breaks)
        ]
        spans = [(0, duration_s)] if np.isnan(time_s[0]) else spans
        axes.broken_barh(
            spans, (lane - 0.4, 0.8), color=color, alpha=0.35 if _is_other_sound(rows) else 1, lw=0
        )
    axes.set(ylim=(max(len(groups), 1) - 0.4, -0.6), ylabel="track")
    axes.set_yticks(range(len(groups)), [f"{rows[0, _TRACK]:.0f}" for rows, _ in groups], fontsize=8)


def _is_other_sound(rows: FloatArray) -> bool:
    return bool(rows[:, _SPEECH].mean() < 0.5)


def _configure_axis(axes: Axes, angle: int, array: Array) -> None:
    low, high = (-180, 180) if angle == _AZIMUTH else (-90, 90)
    if angle == _AZIMUTH and array.coverage.kind == "line":
        middle = round(float(to_angles(array.coverage.axes[1])[0]))
        low, high = (middle - 90, middle + 90) if abs(middle) <= 90 else (low, high)
    if angle == _ELEVATION and array.coverage.kind == "flat" and abs(array.coverage.axes[2, 2]) > 0.999:
        low, high = sorted([0, 90 * round(array.coverage.axes[2, 2])])
    margin = (high - low) / 25
    axes.set(
        ylim=(low - margin, high + margin), ylabel="azimuth (°)" if angle == _AZIMUTH else "elevation (°)"
    )
    axes.yaxis.set_major_locator(MaxNLocator(9 if angle == _AZIMUTH else 5, steps=[4.5, 9, 10]))
    axes.grid(alpha=0.3)


def _describe_track(rows: FloatArray, angle: int) -> str:
    """Return a legend label with the track's direction or range, and its duration."""
    values = rows[:, angle]
    center = to_angles(from_angles(values).mean(axis=0))[0]
    offsets = wrap_deg(values - center)
    end_row_count = max(len(values) // 10, 1)
    start, middle, end = (
        round(float(wrap_deg(center + np.median(section))))
        for section in (offsets[:end_row_count], offsets, offsets[-end_row_count:])
    )
    direction_text = f"at {middle}°"
    if np.ptp(percentiles := np.percentile(offsets, [5, 95])) > 15:
        low, high = (round(float(wrap_deg(center + offset))) for offset in percentiles)
        is_one_way = abs(wrap_deg(np.array(end - start, float))) > 0.7 * np.ptp(percentiles)
        direction_text = f"{start}° to {end}°" if is_one_way else f"{low}° ↔ {high}°"
    kind_text = ",\nnot speech" * _is_other_sound(rows)
    duration_text = "" if np.isnan(rows[0, _TIME]) else f", {len(rows) / FRAMES_PER_SECOND:.1f} s"
    return f"track {rows[0, _TRACK]:.0f}: {direction_text}{duration_text}{kind_text}"
