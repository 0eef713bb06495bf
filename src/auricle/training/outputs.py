"""The files that a training run writes."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from auricle import __version__
from auricle.errors import InputError, format_list
from auricle.io.atomic import TEMPORARY_PATTERN, atomic_write
from auricle.model_store import GRAPH_FILE, MANIFEST_FILE, WEIGHTS_FILE, ModelDescription, write_manifest
from auricle.nn.weights import serialize_weights
from auricle.plots.curves import draw_curves
from auricle.plots.figures import open_figure
from auricle.training.batches import Batch
from auricle.training.checkpoints import CHECKPOINT_FILE, load_checkpoint
from auricle.training.hardware import Hardware
from auricle.training.history import History, ValidationRecord
from auricle.training.plan import Plan

CARD_FILE = "card.md"
_TRAINING_HEADING = "## Training\n"
_CELL_FORMATS = ("d", ".1f", ".2f", ".4f", ".4f", ".1f", ".1f", ".1f")


def load_resumable_state(output_directory: Path, plan: Plan) -> dict[str, Any] | None:
    """Return the checkpoint in `output_directory` if it belongs to `plan`, or None if there is none.

    Raises:
        InputError: The directory contains another run or unrelated files.
    """
    if plan.init and output_directory.resolve() == plan.init.directory.resolve():
        raise InputError("--out is the directory of --init, which would be overwritten; give a new directory")
    if not (output_directory / CHECKPOINT_FILE).exists():
        if output_directory.exists() and any(
            not path.name.startswith(".") for path in output_directory.iterdir()
        ):
            raise InputError(f"{output_directory} holds other files; give an empty or new directory")
        return None
    state = load_checkpoint(output_directory)
    differing = [key for key, value in plan.identity.items() if state["identity"].get(key) != value]
    if state.get("array") not in (None, plan.train.array_description):
        differing.append("array")
    if differing:
        raise InputError(
            f"{output_directory} holds a run with another {format_list(differing)}; give a new directory"
        )
    return state


def write_curves(output_directory: Path, records: list[ValidationRecord]) -> None:
    """Write history.csv and curves.png for `records` to `output_directory`."""
    with atomic_write(output_directory / "history.csv") as temporary_path:
        lines = (",".join(cells) + "\n" for cells in [ValidationRecord._fields, *map(_format_cells, records)])
        temporary_path.write_text("".join(lines), encoding="utf-8")
    with open_figure(output_directory / "curves.png", (10, 3.8)) as figure:
        columns = {name: [getattr(record, name) for record in records] for name in ValidationRecord._fields}
        draw_curves(figure, columns)


def write_model(
    output_directory: Path, plan: Plan, history: History, example: Batch, hardware: Hardware
) -> None:
    """Write the model with the lowest validation loss. The manifest is written last.

    Args:
        output_directory: The run's directory.
        plan: The run's plan.
        history: Provides the weights and the training record.
        example: A batch of one clip, for tracing the graph.
        hardware: Named in the card.
    """
    from auricle.nn.export import export_graph

    network = plan.spec.build(plan.config)
    network.load_state_dict(history.best_weights)
    description = ModelDescription(
        plan.spec.name, network.parameter_count, plan.input, plan.crop_frames, plan.per_frame
    )
    weights = serialize_weights(network)
    card = _format_card(output_directory, plan, description, history, hardware).encode()
    graph = export_graph(plan.spec, network, {"features": example.features, **example.constants}, weights)
    contents = {WEIGHTS_FILE: weights, GRAPH_FILE: graph, CARD_FILE: card}
    for leftover in [output_directory / MANIFEST_FILE, *output_directory.glob(TEMPORARY_PATTERN)]:
        leftover.unlink(missing_ok=True)
    for name, content in contents.items():
        with atomic_write(output_directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    write_manifest(output_directory, description, asdict(plan.config))


def _format_card(
    output_directory: Path, plan: Plan, description: ModelDescription, history: History, hardware: Hardware
) -> str:
    """Return the model card, which extends the training record of the initial weights."""
    initial_card = plan.init and plan.init.directory / CARD_FILE
    earlier_stages = (
        initial_card.read_text("utf-8", "replace").partition(_TRAINING_HEADING)[2]
        if initial_card and initial_card.is_file()
        else ""
    )
    rows = [
        ValidationRecord._fields,
        ["---"] * len(ValidationRecord._fields),
        *map(_format_cells, history.points),
    ]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    usage = (
        "Run it with `auricle separate FILE --array ARRAY --masks DIR`. The loss is the error in dB."
        if plan.spec.objective == "masks"
        else f"It follows up to {plan.config.tracks} sources at once.\nRun it with `auricle locate FILE "
        "--array ARRAY --method DIR`. The accuracies below are on validation clips."
    )
    return f"""# {description.network}

A network of {description.parameters:,} parameters for {description.input}. {usage}

{_TRAINING_HEADING}{earlier_stages}
    {_format_command(output_directory, plan, history, hardware)}

Auricle {__version__}, {history.seconds / 60:.0f} minutes on {hardware.describe()}. The weights of step \
{history.best.step} were kept.

{table}
"""


def _format_command(output_directory: Path, plan: Plan, history: History, hardware: Hardware) -> str:
    """Return the training command with base names instead of paths, because cards are shared."""
    request = plan.request
    arguments = ["auricle", "train", Path(request.network).name, "--out", output_directory.resolve().name]
    arguments += ["--devices", str(hardware.local_devices)]
    for option in ("recipe", "speech", "sounds", "data", "init"):
        if input_path := getattr(request, option):
            arguments += [f"--{option}", Path(input_path).resolve().name]
    arguments += ["--only", *request.only] if request.only else []
    arguments += [
        "--schedule",
        request.schedule,
        "--seed",
        str(request.seed),
        "--minutes",
        f"{history.seconds / 60:.3g}",
    ]
    for path, value in request.overrides.items():
        arguments += ["--set", f"{path}={json.dumps(value, separators=(',', ':'))}"]
    return " ".join(shlex.join(arguments).splitlines())


def _format_cells(record: ValidationRecord) -> list[str]:
    return [format(value, spec) for value, spec in zip(record, _CELL_FORMATS)]
