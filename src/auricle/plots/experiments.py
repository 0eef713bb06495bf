"""Plots that compare methods. The last axis of `measured` is the mean and its lower and upper bound."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from auricle.arraytypes import FloatArray


def escape_math(text: str) -> str:
    """Escape `text` so that Matplotlib does not parse it as a formula."""
    return text.replace("$", r"\$")


def create_panels(figure: Figure, title: str, row_count: int, column_count: int) -> list[Axes]:
    """Set the title of `figure` and return a grid of axes in row-major order."""
    figure.set_layout_engine("constrained")
    figure.suptitle(escape_math(title))
    return list(figure.subplots(row_count, column_count, squeeze=False).ravel())


def draw_bars(axes: Axes, labels: list[str], measured: FloatArray, paper: FloatArray) -> None:
    """Draw `measured` (labels, 3) as bars, and the `paper` values (labels,) as markers unless NaN."""
    mean, low, high = measured.T
    positions = np.arange(len(labels))
    axes.barh(positions, mean, xerr=np.maximum([mean - low, high - mean], 0), label="measured")
    if not np.isnan(paper).all():
        axes.plot(paper, positions, "D", color="tab:orange", label="the paper's")
        axes.legend(fontsize=8)
    _label_rows(axes, labels)


def draw_boxes(axes: Axes, labels: list[str], values: list[FloatArray]) -> None:
    """Draw one box plot per label, each of a one-dimensional array in `values`."""
    axes.boxplot(values, positions=range(len(labels)), orientation="horizontal", showmeans=True)
    _label_rows(axes, labels)


def draw_sweep(
    axes: Axes, labels: list[str], ticks: list[str], measured: FloatArray, paper: FloatArray
) -> None:
    """Draw one curve per label from `measured` (labels, ticks, 3) and `paper` (labels, ticks)."""
    positions = np.arange(len(ticks))
    for label, curve, published in zip(labels, measured, paper):
        (line,) = axes.plot(positions, curve[:, 0], marker="o", label=escape_math(label))
        axes.fill_between(positions, curve[:, 1], curve[:, 2], color=line.get_color(), alpha=0.1)
        axes.plot(positions, published, ":", color=line.get_color())
    axes.set_xticks(positions, map(escape_math, ticks))
    title = None if np.isnan(paper).all() else "dotted: the paper's"
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, title=title, title_fontsize=7)
    axes.grid(alpha=0.3)


def _label_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), map(escape_math, labels))
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
