"""Model directories: `model.json`, `graph.onnx` and the `weights.safetensors` that the graph references."""

import hashlib
import json
import logging
import os
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.config import apply_overrides
from auricle.errors import InputError
from auricle.features.base import FeatureExtractor
from auricle.features.beams import BeamExtractor
from auricle.features.harmonic import HarmonicExtractor
from auricle.features.pair import PairExtractor
from auricle.features.steered import SteeredExtractor, SteeredExtractorV1
from auricle.io.atomic import atomic_write
from auricle.io.text import normalize_name, read_text
from auricle.schema import key

_logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MANIFEST_FILE = "model.json"
GRAPH_FILE = "graph.onnx"
WEIGHTS_FILE = "weights.safetensors"
_DTYPES = {"F16": "<f2", "F32": "<f4"}
SHIPPED_MODELS = {
    path.parent.name: path.parent for path in Path(__file__).parent.glob(f"weights/*/{MANIFEST_FILE}")
}
_EXTRACTORS: dict[str, FeatureExtractor] = {
    extractor.kind: extractor
    for extractor in (
        PairExtractor(),
        HarmonicExtractor(),
        SteeredExtractor(),
        SteeredExtractorV1(),
        BeamExtractor(),
    )
}


@dataclass(frozen=True)
class ModelDescription:
    """The fields of model.json that inference needs.

    Attributes:
        network: The architecture's name.
        parameters: Number of parameters.
        input: The feature extractor.
        context_frames: Length of the last training crops, in frames.
        per_frame: Whether there is an output per frame, or one for a clip of exactly `context_frames`.
    """

    network: str = ""
    parameters: int = key(0, 0, 1e12)
    input: FeatureExtractor = PairExtractor()
    context_frames: int = key(40, 1, 6000)
    per_frame: bool = True


@dataclass(frozen=True, eq=False)
class Model:
    """A verified model directory.

    Attributes:
        directory: Its path.
        description: The fields that inference needs.
        config: The network's configuration, as stored.
    """

    directory: Path
    description: ModelDescription
    config: dict[str, Any]

    @property
    def name(self) -> str:
        """The name of a shipped model, or else the directory's path."""
        return self.directory.name if self.directory in SHIPPED_MODELS.values() else str(self.directory)


def read_model(directory: Path) -> Model:
    """Read and verify the model in `directory`. The result is cached until a file changes.

    Raises:
        InputError: A file is missing, corrupt or of a newer format.
    """
    for name in (MANIFEST_FILE, GRAPH_FILE, WEIGHTS_FILE):
        if not (directory / name).is_file():
            raise InputError(
                f"{directory} has no {name}; give a directory that `auricle train` has completed"
            )
    stats = [(directory / name).stat() for name in (MANIFEST_FILE, GRAPH_FILE, WEIGHTS_FILE)]
    return _read_cached(directory, tuple((stat.st_ino, stat.st_mtime_ns, stat.st_size) for stat in stats))


def read_safetensors_header(content: bytes) -> tuple[dict[str, Any], int]:
    """Return the tensor entries of the safetensors file `content`, and the offset of their data."""
    data_offset = 8 + int.from_bytes(content[:8], "little")
    entries = json.loads(content[8:data_offset])
    entries.pop("__metadata__", None)
    return entries, data_offset


@lru_cache(4)
def read_weights(model: Model) -> dict[str, FloatArray]:
    """Return the tensors of `model` by name, in single precision. They must all be floating-point."""
    content = (model.directory / WEIGHTS_FILE).read_bytes()
    entries, data_offset = read_safetensors_header(content)
    data = memoryview(content)[data_offset:]
    return {
        name: np.frombuffer(data[slice(*entry["data_offsets"])], _DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        .astype(np.float32)
        for name, entry in entries.items()
    }


def write_manifest(directory: Path, description: ModelDescription, config: dict[str, Any]) -> None:
    """Write model.json, with the checksums of the graph and weights that `directory` already contains."""
    fields = {
        "auricle_model": FORMAT_VERSION,
        **asdict(description),
        "config": config,
        "sha256": _compute_digests(directory),
    }
    with atomic_write(directory / MANIFEST_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(fields, indent=1) + "\n", encoding="utf-8")


@lru_cache(8)
def _read_cached(directory: Path, _: object) -> Model:
    try:
        fields = dict(json.loads(read_text(directory / MANIFEST_FILE)))
        version = int(fields.pop("auricle_model"))
        if version <= FORMAT_VERSION:
            config = dict(fields.pop("config"))
            expected = dict(fields.pop("sha256"))
            description = apply_overrides(
                ModelDescription(input=_EXTRACTORS[fields["input"]["kind"]]), fields
            )
    except ValueError, TypeError, KeyError, OverflowError, RecursionError:
        raise InputError(
            f"{directory / MANIFEST_FILE} is damaged or not Auricle's; give a directory that `auricle "
            "train` wrote"
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{directory} holds a model of the newer format {version}; upgrade Auricle")
    for name, digest in _compute_digests(directory).items():
        if expected.get(name) != digest:
            raise InputError(f"{directory / name} is damaged or from another model; copy the directory again")
    _logger.debug("loaded %s from %s", description.network, directory)
    return Model(directory, description, config)


def _compute_digests(directory: Path) -> dict[str, str]:
    digests = {}
    for name in (GRAPH_FILE, WEIGHTS_FILE):
        with (directory / name).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def find_model(spec: str | os.PathLike[str]) -> Model | None:
    """Read the model that `spec` names: a shipped model, a directory or a file in one. None if missing."""
    path = (
        SHIPPED_MODELS.get(normalize_name(spec) if isinstance(spec, str) else "") or Path(spec).expanduser()
    )
    if not (os.fspath(spec) and os.path.exists(path)):  # noqa: PTH110 - Accepts names of any length.
        return None
    return read_model(path if path.is_dir() else path.parent)
