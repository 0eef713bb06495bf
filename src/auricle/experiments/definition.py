"""Experiment files. docs/reproducing.md documents their keys."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from auricle.config import apply_overrides
from auricle.errors import InputError, format_list, prefix_errors
from auricle.io.text import find_toml, list_toml_names, read_toml
from auricle.schema import key

_BUILT_IN_DIRECTORY = Path(__file__).parent / "files"
MEASURES = {
    "acc5": "Acc5, %",
    "acc10": "Acc10, %",
    "acc15": "Acc15, %",
    "source_acc5": "Acc5 per source, %",
    "source_acc10": "Acc10 per source, %",
    "source_acc15": "Acc15 per source, %",
    "mae": "MAE, degrees",
    "rmse": "RMSE, degrees",
    "gated_mae": "MAE within 10 degrees",
    "f15": "F15, %",
    "parameters": "parameters, M",
    "gflops": "GFLOPs for 1 s",
    "time": "ms for 1 s",
}
Overrides = dict[str, Any]  # Values by dotted key, such as model.width or noise.snr_db.


@dataclass(frozen=True)
class Variant:
    """One row of a table: a network to train, or a ready method."""

    label: str = ""
    network: str = ""  # A network to train.
    method: str = ""  # Alternatively, a method that needs no training.
    set: Overrides = field(default_factory=dict)
    fine_tune: tuple[str, ...] = ()  # The parts of LOCATA to fine-tune on.
    # Shape (conditions, measures); -1 where the paper has no value.
    paper: tuple[tuple[float, ...], ...] = key((), -1, 1e6)


@dataclass(frozen=True)
class Condition:
    """One test set."""

    label: str = ""
    axis: str = ""  # Conditions with the same axis are plotted as a curve.
    test: Overrides = field(default_factory=dict)  # Recipe overrides.
    locata: tuple[str, ...] = ()  # Alternatively, the parts of LOCATA to test on.


@dataclass(frozen=True)
class Experiment:
    """A comparison of variants under test conditions."""

    name: str = ""
    title: str = ""
    note: str = ""
    recipe: str = ""
    set: Overrides = field(default_factory=dict)  # Training overrides for every row.
    test: Overrides = field(default_factory=dict)  # Recipe overrides for every test condition.
    channels: tuple[int, ...] = key((), 1, 1024)  # Of LOCATA's array; all by default.
    count: Literal["given", "found"] = "given"
    measures: tuple[str, ...] = ("acc5", "acc10", "acc15", "mae")
    cross_validation: bool = False
    reference: str = ""  # The label of the row that significance tests compare against.
    rows: tuple[Variant, ...] = ()
    conditions: tuple[Condition, ...] = (Condition(),)

    def get_published_value(self, variant: Variant, condition: int, measure: str) -> float:
        """Return the paper's value of `measure` for `variant` at the index `condition`, or NaN."""
        value = variant.paper[condition][self.measures.index(measure)] if variant.paper else -1
        return value if value >= 0 else math.nan


def list_built_in_experiments() -> list[str]:
    """Return the names of the built-in experiments."""
    return list_toml_names(_BUILT_IN_DIRECTORY)


def find_experiment_path(spec: str) -> Path:
    """Return the file for `spec`, a built-in name or a path."""
    return find_toml(spec, _BUILT_IN_DIRECTORY, "an experiment")


def load_experiment(spec: str) -> Experiment:
    """Load the experiment `spec`: a built-in name or a TOML file. Paths in it are relative to the file."""
    path = find_experiment_path(spec)
    with prefix_errors(path):
        return _validate_experiment(_parse_experiment(read_toml(path), path))


def _parse_experiment(fields: dict[str, Any], path: Path) -> Experiment:
    def resolve_paths(table: Any) -> Any:
        for name in ("recipe", "network", "method") if isinstance(table, dict) else ():
            if name in table and (relative_path := path.parent / str(table[name])).exists():
                table[name] = str(relative_path)
        return table

    tables = fields.pop("rows", []), fields.pop("conditions", [{}])
    if not all(isinstance(entry, list) and entry for entry in tables):
        raise InputError("rows and conditions must be lists that are not empty, written [[rows]]")
    rows = tuple(apply_overrides(Variant(), resolve_paths(entry), "rows.") for entry in tables[0])
    conditions = tuple(apply_overrides(Condition(), entry, "conditions.") for entry in tables[1])
    return apply_overrides(
        Experiment(path.stem, path.stem, rows=rows, conditions=conditions), resolve_paths(fields)
    )


def _validate_experiment(experiment: Experiment) -> Experiment:
    experiment = replace(experiment, measures=tuple(map(str.lower, experiment.measures)))
    labels = [variant.label for variant in experiment.rows]
    if not all(labels) or len(set(labels)) < len(labels) or experiment.reference not in ("", *labels):
        raise InputError("each row needs a label of its own, and the reference must be one of them")
    if not (experiment.recipe and experiment.measures) or set(experiment.measures) - MEASURES.keys():
        raise InputError(f"it needs a recipe, and measures from among {format_list(MEASURES)}")
    shape = [len(experiment.measures)] * len(experiment.conditions)
    for variant in experiment.rows:
        if bool(variant.network) == bool(variant.method):
            raise InputError(f"the row {variant.label} needs either a network or a method")
        if variant.paper and list(map(len, variant.paper)) != shape:
            raise InputError(
                f"the row {variant.label} needs, for each condition, a paper's figure for each measure"
            )
    return experiment
