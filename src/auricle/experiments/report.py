"""Experiment reports in Markdown, CSV and PNG, with the published values for comparison."""

import csv
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np

from auricle.errors import format_list
from auricle.experiments.definition import MEASURES, Experiment
from auricle.experiments.running import ExperimentResult, MetricSummary
from auricle.experiments.store import ExperimentStore, Repeat
from auricle.io.atomic import atomic_write
from auricle.io.text import escape_formula
from auricle.pipeline.locating import locate
from auricle.plots import experiments as plots
from auricle.plots.figures import open_figure
from auricle.plots.truth import draw_against_truth
from auricle.training.budget import Budget


def write_report(experiment: Experiment, result: ExperimentResult, store: ExperimentStore) -> str:
    """Write NAME.md, NAME.csv, NAME.png and, for LOCATA, NAME-tracks.png to `store`. Return the Markdown."""
    name = experiment.name
    directory = store.directory
    with (
        atomic_write(directory / f"{name}.csv") as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows(_generate_csv_rows(experiment, result))
    _draw_results(experiment, result, directory / f"{name}.png")
    if any(condition.locata for condition in experiment.conditions):
        _draw_tracks(experiment, store, directory / f"{name}-tracks.png")
    text = _format_markdown(experiment, result, store)
    with atomic_write(directory / f"{name}.md") as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")
    return text


def _generate_csv_rows(experiment: Experiment, result: ExperimentResult) -> Iterator[list[str]]:
    yield [
        "row",
        "axis",
        "condition",
        "measure",
        "mean",
        "low",
        "high",
        "p",
        "paper",
        "audio_hours",
        "repeats",
    ]
    for row, (index, condition) in product(experiment.rows, enumerate(experiment.conditions)):
        labels = [escape_formula(label) for label in (row.label, condition.axis, condition.label)]
        for measure in experiment.measures:
            values, *statistics = result.summaries[row.label, index, measure]
            paper = experiment.get_published_value(row, index, measure)
            hours = result.audio_hours.get(row.label, np.nan)
            numbers = [_format_number(value) for value in (float(values.mean()), *statistics, paper, hours)]
            yield [*labels, measure, *numbers, " ".join(map(_format_number, values))]


def _format_number(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.4g}"


def _format_markdown(experiment: Experiment, result: ExperimentResult, store: ExperimentStore) -> str:
    repeats = len(next(iter(result.summaries.values())).values)
    budget = _describe_budget(store.budget)
    voice = "" if store.speech else ", and trained only on a synthetic voice"
    interval_basis = (
        f"the {repeats} runs of a trained row" if repeats > 1 else "the recordings, for a single run"
    )
    method = (
        f"{experiment.note} Each network had {budget} on {store.hardware.describe()}{voice}. The count "
        f"of sources is {experiment.count}. In square brackets is the 95% interval over "
        f"{interval_basis}. In round brackets is the paper's figure, on its own data."
    )
    if overrides := [f"{key}={value}" for key, value in experiment.set.items()]:
        method += f" Unless a row sets its own, training had {format_list(overrides)}."
    if repeats > 1 and experiment.reference:
        method += (
            f" Stars mark p below 0.05, 0.01 and 0.001 in a paired t-test against {experiment.reference}."
        )
    blocks = [f"# {_escape_markdown(experiment.title)}", _escape_markdown(method)]
    for index, condition in enumerate(experiment.conditions):
        name = f"{condition.axis} {condition.label}".strip() or "Results"
        count = result.recording_counts[index]
        heading = f"{name} ({count} recording{'s' * (count != 1)})"
        lines = (f"| {' | '.join(cells)} |" for cells in _generate_table_rows(experiment, result, index))
        blocks += [f"## {_escape_markdown(heading)}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def _describe_budget(budget: Budget) -> str:
    if budget.audio_hours:
        return f"{budget.audio_hours:g} hours of training audio"
    return f"{budget.minutes:g} minutes" if budget.minutes else "the paper's schedule"


def _generate_table_rows(
    experiment: Experiment, result: ExperimentResult, condition: int
) -> Iterator[list[str]]:
    yield ["", "hours of training audio", *(MEASURES[measure] for measure in experiment.measures)]
    yield ["---"] * (2 + len(experiment.measures))
    for row in experiment.rows:
        cells = [_escape_markdown(row.label), f"{result.audio_hours[row.label]:.3g}" if row.network else "-"]
        for measure in experiment.measures:
            summary = result.summaries[row.label, condition, measure]
            cells.append(_format_cell(summary, experiment.get_published_value(row, condition, measure)))
        yield cells


def _format_cell(summary: MetricSummary, paper: float) -> str:
    mean = summary.values.mean()
    stars = r"\*" * sum(summary.p_value < limit for limit in (0.05, 0.01, 0.001))
    text = "-" if np.isnan(mean) else f"{mean:.{1 if mean >= 10 else 2}f}{stars}"
    text += f" [{summary.low:.1f}, {summary.high:.1f}]" if summary.low < summary.high else ""
    return text if np.isnan(paper) else f"{text} ({paper:g})"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _draw_results(experiment: Experiment, result: ExperimentResult, path: Path) -> None:
    """Draw one column per measure, and one row per axis or other condition."""
    groups: dict[str, list[int]] = {}
    for index, condition in enumerate(experiment.conditions):
        groups.setdefault(condition.axis or condition.label, []).append(index)
    labels = [row.label for row in experiment.rows]
    with open_figure(path, (2 + 4 * len(experiment.measures), 0.5 + 3.6 * len(groups))) as figure:
        panels = plots.create_panels(figure, experiment.title, len(groups), len(experiment.measures))
        for axes, ((title, indices), measure) in zip(panels, product(groups.items(), experiment.measures)):
            summaries = [[result.summaries[label, index, measure] for index in indices] for label in labels]
            measured = np.array(
                [[(summary.values.mean(), summary.low, summary.high) for summary in row] for row in summaries]
            )
            paper = np.array(
                [
                    [experiment.get_published_value(row, n, measure) for n in indices]
                    for row in experiment.rows
                ]
            )
            if experiment.conditions[indices[0]].axis:
                plots.draw_sweep(
                    axes, labels, [experiment.conditions[n].label for n in indices], measured, paper
                )
                axes.set(xlabel=plots.escape_math(title), ylabel=MEASURES[measure])
                continue
            if experiment.cross_validation:
                plots.draw_boxes(axes, labels, [row[0].values for row in summaries])
            else:
                plots.draw_bars(axes, labels, measured[:, 0], paper[:, 0])
            axes.set(xlabel=MEASURES[measure], title=plots.escape_math(title))


def _draw_tracks(experiment: Experiment, store: ExperimentStore, path: Path) -> None:
    """Draw the tracks of the reference row, or the last row, on each condition's first recording."""
    row = next(
        (variant for variant in experiment.rows if variant.label == experiment.reference), experiment.rows[-1]
    )
    method = store.prepare_method(experiment, row, Repeat(0))
    with open_figure(path, (10, 0.5 + 2.6 * len(experiment.conditions))) as figure:
        panels = plots.create_panels(figure, row.label, len(experiment.conditions), 1)
        for axes, condition in zip(panels, experiment.conditions):
            recording = store.prepare_recordings(experiment, condition, Repeat(0))[0]
            tracks = locate(recording.path, recording.array, method=method, threads=store.hardware.threads)
            true = (
                recording.truth.frames,
                recording.array.coverage.compute_angles(recording.truth.directions)[0],
            )
            draw_against_truth(axes, *true, tracks.time_s, tracks.track, tracks.azimuth_deg)
            axes.set_title(plots.escape_math(condition.label), loc="left")
