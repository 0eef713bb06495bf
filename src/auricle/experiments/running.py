"""Execution of an experiment, and aggregation of its metrics."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.evaluation.metrics import Scores, compute_scores
from auricle.evaluation.statistics import (
    compute_bootstrap_intervals,
    compute_paired_p_value,
    compute_student_interval,
)
from auricle.experiments.definition import MEASURES, Experiment, Variant
from auricle.experiments.store import ExperimentStore, MethodResult, Repeat
from auricle.methods.registry import find_method
from auricle.model_store import find_model
from auricle.parallel import create_process_pool
from auricle.training.cost import count_gflops

_SPLIT_COUNT = 5  # Random two-fold splits, for 5 x 2 cross-validation.


class MetricSummary(NamedTuple):
    """One measure of one variant under one condition. Undefined values are NaN.

    Attributes:
        values: Shape (repeats,).
        low: Lower bound of the mean's 95% interval.
        high: Upper bound.
        p_value: Of a paired t-test against the reference row.
    """

    values: FloatArray
    low: float
    high: float
    p_value: float


class ExperimentResult(NamedTuple):
    """The results of an experiment.

    Attributes:
        summaries: Keyed by row label, condition index and measure.
        audio_hours: Mean hours of training audio of each trained row.
        recording_counts: Number of recordings in each condition.
    """

    summaries: dict[tuple[str, int, str], MetricSummary]
    audio_hours: dict[str, float]
    recording_counts: list[int]


def run_experiment(
    experiment: Experiment, store: ExperimentStore, seed_count: int, job_count: int
) -> ExperimentResult:
    """Train and test every variant.

    Args:
        experiment: The definition.
        store: Caches the runs, test sets and errors.
        seed_count: Runs per network, unless the experiment uses cross-validation.
        job_count: Concurrent runs.
    """
    halves = [Repeat(0, half) for half in product(range(_SPLIT_COUNT), (0, 1))]
    repeats = halves if experiment.cross_validation else [Repeat(seed) for seed in range(seed_count)]
    # Validate everything before training starts.
    costs = {variant.label: _compute_costs(experiment, store, variant) for variant in experiment.rows}
    sizes = [
        [len(store.prepare_recordings(experiment, condition, repeat)) for repeat in repeats]
        for condition in experiment.conditions
    ]
    tasks = list(product(experiment.rows, repeats))
    evaluate = partial(_evaluate_variant, experiment, store)
    with create_process_pool(job_count) as pool:
        map_tasks = pool.map if job_count > 1 else map
        results_by_task = dict(
            zip(((variant.label, repeat) for variant, repeat in tasks), map_tasks(evaluate, tasks))
        )

    summaries = {}
    hours = {}
    for variant, index in product(experiment.rows, range(len(experiment.conditions))):
        results = [results_by_task[variant.label, repeat][index] for repeat in repeats]
        has_repeats = len(repeats) > 1 and (variant.network or experiment.cross_validation)
        for measure, summary in _summarize_metrics(
            experiment, results, costs[variant.label], bool(has_repeats)
        ).items():
            summaries[variant.label, index, measure] = summary
        if variant.network:
            hours[variant.label] = float(np.mean([result.audio_hours or 0 for result in results]))
    for (label, index, measure), summary in summaries.items():
        if experiment.reference not in ("", label) and measure in Scores._fields:
            p_value = compute_paired_p_value(
                summary.values, summaries[experiment.reference, index, measure].values
            )
            summaries[label, index, measure] = summary._replace(p_value=p_value)
    return ExperimentResult(summaries, hours, [condition_sizes[0] for condition_sizes in sizes])


def _evaluate_variant(
    experiment: Experiment, store: ExperimentStore, task: tuple[Variant, Repeat]
) -> list[MethodResult]:
    variant, repeat = task
    method = store.prepare_method(experiment, variant, repeat)
    count_given = experiment.count == "given"
    test_sets = (
        store.prepare_recordings(experiment, condition, repeat) for condition in experiment.conditions
    )
    return [store.evaluate(method, recordings, count_given) for recordings in test_sets]


def _compute_costs(experiment: Experiment, store: ExperimentStore, variant: Variant) -> dict[str, float]:
    if variant.method:
        find_method(variant.method)
        model = find_model(variant.method)
        return {"parameters": model.description.parameters / 1e6 if model else 0, "gflops": np.nan}
    plan = store.build_plan(experiment, variant, Repeat(0))
    return {
        "parameters": plan.spec.build(plan.config).parameter_count / 1e6,
        "gflops": count_gflops(plan) if "gflops" in experiment.measures else np.nan,
    }


def _summarize_metrics(
    experiment: Experiment, results: list[MethodResult], costs: dict[str, float], has_repeats: bool
) -> dict[str, MetricSummary]:
    """Summarize `results`. Intervals are over the repeats if `has_repeats`, and else over the recordings."""
    scored = [
        compute_scores(result.matches)._asdict() | costs | {"time": result.ms_per_s} for result in results
    ]
    intervals = {} if has_repeats else compute_bootstrap_intervals(results[0].matches)
    summaries = {}
    for measure in experiment.measures:
        values = np.array([scores[measure] for scores in scored], float)
        low, high = (
            compute_student_interval(values) if has_repeats else intervals.get(measure, (np.nan, np.nan))
        )
        upper_limit = 100 if MEASURES[measure].endswith("%") else np.inf
        summaries[measure] = MetricSummary(
            values, float(np.maximum(low, 0)), float(np.minimum(high, upper_limit)), np.nan
        )
    return summaries
