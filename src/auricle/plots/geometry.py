"""A diagram of an array, with its channel numbers and the direction of 0 degrees."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from auricle.arraytypes import FloatArray, IntArray
from auricle.geometry.array import Array
from auricle.geometry.directions import to_angles
from auricle.geometry.steering import RigidSphereSteering


def draw_array(figure: Figure, array: Array) -> None:
    """Draw `array` on `figure`: from above, and in a second view if it is not horizontal."""
    figure.suptitle(f"{array.name}\n{array.coverage.describe()}", parse_math=False)
    channel_numbers = array.channel_indices + 1
    on_sphere = isinstance(array.steering, RigidSphereSteering)
    positions = 100 * (array.positions - (0 if on_sphere else array.positions.mean(axis=0)))
    if not array.aperture_m:
        axes = figure.subplots()
        _draw_compass(axes, 1.0)
        axes.set(xticks=[], yticks=[])
        axes.text(
            0, 0, f"channels\n{channel_numbers.min()} to {channel_numbers.max()}", ha="center", va="center"
        )
    elif np.ptp(positions[:, 2]) < 0.05:
        _draw_view(figure.subplots(), positions, channel_numbers, "y")
    else:
        top_view, side_view = figure.subplots(1, 2, width_ratios=[1, 1.3 if on_sphere else 1])
        _draw_view(top_view, positions, channel_numbers, "y")
        if on_sphere:
            _draw_microphones(side_view, np.column_stack(to_angles(positions)), channel_numbers)
            side_view.set(xlim=(195, -195), ylim=(-98, 98), xlabel="azimuth (°)", ylabel="elevation (°)")
            side_view.set(
                xticks=range(-180, 181, 90), yticks=range(-90, 91, 45), title="unrolled, from inside"
            )
            side_view.grid(alpha=0.3)
        else:
            _draw_view(side_view, positions, channel_numbers, "z")


def _draw_view(axes: Axes, positions: FloatArray, channel_numbers: IntArray, vertical_axis: str) -> None:
    """Draw from above if `vertical_axis` is "y", else from -y. Nearer microphones occlude farther ones."""
    order = np.argsort(positions[:, 2] if vertical_axis == "y" else -positions[:, 1], kind="stable")
    radius = float(np.linalg.norm(positions, axis=1).max())
    _draw_microphones(axes, positions[order][:, [0, "xyz".index(vertical_axis)]], channel_numbers[order])
    axes.set(
        xlabel="x (cm)",
        ylabel=f"{vertical_axis} (cm)",
        title="from above" if vertical_axis == "y" else "from the -y side",
    )
    if vertical_axis == "y":
        _draw_compass(axes, radius)
    else:
        axes.set(aspect="equal", xlim=(-1.3 * radius, 1.3 * radius), ylim=(-1.3 * radius, 1.3 * radius))


def _draw_microphones(axes: Axes, points: FloatArray, channel_numbers: IntArray) -> None:
    badge = {"boxstyle": "circle,pad=0.3", "facecolor": "tab:blue", "edgecolor": "white"}
    for (x, y), number in zip(points, channel_numbers):
        size = 11 if len(points) < 10 else 8
        axes.text(
            x, y, str(number), color="white", size=size, weight="bold", ha="center", va="center", bbox=badge
        )


def _draw_compass(axes: Axes, radius: float) -> None:
    axes.add_patch(Circle((0, 0), 1.25 * radius, fill=False, color="0.75", linestyle=":"))
    arrow = {"arrowstyle": "-|>", "color": "tab:red", "linewidth": 2}
    axes.annotate("", (1.62 * radius, 0), (1.2 * radius, 0), arrowprops=arrow)
    axes.text(1.45 * radius, 0.12 * radius, "0°", color="tab:red", weight="bold", size=13, ha="center")
    for label, x, y in (("90°", 0, 1.42), ("180°", -1.48, 0), ("-90°", 0, -1.42)):
        axes.text(x * radius, y * radius, label, ha="center", va="center", color="0.3")
    axes.set(aspect="equal", xlim=(-1.75 * radius, 1.75 * radius), ylim=(-1.75 * radius, 1.75 * radius))


def draw_calibration(figure: Figure, array: Array, stated: Array | None, uncertainty_m: float) -> None:
    """Draw the measured `array` from above and from the side, with lines from any `stated` positions."""
    figure.suptitle(f"Calibrated positions, with an uncertainty of {1000 * uncertainty_m:.1f} mm")
    center = array.positions.mean(axis=0)
    positions = 100 * (array.positions - center)
    for axes, vertical_axis in zip(figure.subplots(1, 2), "yz"):
        _draw_view(axes, positions, array.channel_indices + 1, vertical_axis)
        if stated:
            columns = [0, "xyz".index(vertical_axis)]
            before = 100 * (stated.positions - center)[:, columns]
            axes.plot(*np.stack([before, positions[:, columns]]).transpose(2, 0, 1), color="tab:orange")
            axes.plot(*before.T, "x", color="tab:orange", label="stated", zorder=4)
            axes.legend(loc="lower right")
