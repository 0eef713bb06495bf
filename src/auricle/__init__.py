"""Auricle finds, follows and separates sound sources with a microphone array."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from auricle.errors import AuricleWarning, InputError

if TYPE_CHECKING:
    from auricle.calibration.result import Calibration
    from auricle.geometry.array import Array
    from auricle.geometry.loading import load_array
    from auricle.pipeline.calibrating import calibrate
    from auricle.pipeline.checking import check
    from auricle.pipeline.locating import locate
    from auricle.pipeline.locator import Locator
    from auricle.pipeline.mapping import compute_spatial_spectrum
    from auricle.pipeline.separating import Separation, separate
    from auricle.pipeline.separator import SeparatedBlock, Separator
    from auricle.pipeline.triangulating import triangulate
    from auricle.results.rows import Frame, Row
    from auricle.results.spectrum import SpatialSpectrum
    from auricle.results.tracks import Tracks
    from auricle.triangulation.positions import Positions

# ONNX Runtime reads this when it is first imported. Without it, it stores a device id and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "Array",
    "AuricleWarning",
    "Calibration",
    "Frame",
    "InputError",
    "Locator",
    "Positions",
    "Row",
    "SeparatedBlock",
    "Separation",
    "Separator",
    "SpatialSpectrum",
    "Tracks",
    "calibrate",
    "check",
    "compute_spatial_spectrum",
    "load_array",
    "locate",
    "separate",
    "triangulate",
]

# Imported on first use, so that `auricle --help` does not import NumPy.
_MODULES = {
    "Array": "geometry.array",
    "load_array": "geometry.loading",
    "check": "pipeline.checking",
    "Locator": "pipeline.locator",
    "locate": "pipeline.locating",
    "Separation": "pipeline.separating",
    "separate": "pipeline.separating",
    "SeparatedBlock": "pipeline.separator",
    "Separator": "pipeline.separator",
    "compute_spatial_spectrum": "pipeline.mapping",
    "SpatialSpectrum": "results.spectrum",
    "calibrate": "pipeline.calibrating",
    "Calibration": "calibration.result",
    "triangulate": "pipeline.triangulating",
    "Positions": "triangulation.positions",
    "Frame": "results.rows",
    "Row": "results.rows",
    "Tracks": "results.tracks",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'auricle' has no attribute {name!r}")
    return getattr(importlib.import_module(f"auricle.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
