"""Checkpoints as safetensors, with the structure as JSON in the header, so that nothing is unpickled."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from auricle.errors import InputError
from auricle.io.atomic import atomic_write

CHECKPOINT_FILE = "checkpoint.safetensors"
_METADATA_KEY = "auricle_checkpoint_1"


def save_checkpoint(directory: Path, state: dict[str, Any]) -> None:
    """Write `state`, a nested structure of tensors and JSON values, to `directory` atomically."""
    tensors: dict[str, Tensor] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            tensors[name := str(len(tensors))] = value.detach().cpu().clone().contiguous()
            return {"tensor": name}
        if isinstance(value, dict):  # Stored as pairs, because an optimizer's keys are integers.
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        return [encode(item) for item in value] if isinstance(value, list | tuple) else value

    structure = json.dumps(encode(state))
    with atomic_write(directory / CHECKPOINT_FILE) as temporary_path:
        temporary_path.write_bytes(save(tensors, {_METADATA_KEY: structure}))


def load_checkpoint(directory: Path) -> dict[str, Any]:
    """Read the state that was saved in `directory`. Tuples become lists."""

    def decode(value: dict[str, Any]) -> Any:
        return file.get_tensor(value["tensor"]).clone() if "tensor" in value else dict(value["items"])

    try:
        with safe_open(directory / CHECKPOINT_FILE, "pt") as file:
            return json.loads(file.metadata()[_METADATA_KEY], object_hook=decode)
    except SafetensorError, ValueError, KeyError, TypeError:
        raise InputError(
            f"{directory / CHECKPOINT_FILE} is damaged or not Auricle's; give a new directory"
        ) from None
