"""ONNX Runtime sessions, and the band that a model uses."""

from functools import lru_cache
from typing import Any

import numpy as np

from auricle.errors import InputError
from auricle.features.base import Band
from auricle.methods.protocol import EstimatorConfig
from auricle.model_store import GRAPH_FILE, Model


@lru_cache(4)
def open_session(model: Model, thread_count: int) -> Any:
    """Return a cached CPU inference session for `model` that uses at most `thread_count` threads."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For a program that imported onnxruntime before auricle.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model.directory / GRAPH_FILE, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class.
        raise InputError(
            f"{model.directory / GRAPH_FILE} cannot be run ({error!s:.200}); upgrade onnxruntime"
        ) from None


def resolve_band(model: Model, config: EstimatorConfig) -> Band:
    """Return the band to use in Hz. Raise InputError if it contains none of the model's bins."""
    low_hz, high_hz = config.band_hz or (0, np.inf)
    band_hz = (low_hz, min(high_hz, config.max_frequency_hz))
    extractor = model.description.input
    if not extractor.compute_band_mask(band_hz).any():
        bottom_hz = extractor.frequencies_hz[0]
        top_hz = min(extractor.frequencies_hz[-1], config.max_frequency_hz)
        raise InputError(
            f"{model.name} uses {bottom_hz:.0f} to {top_hz:.0f} Hz for this recording, but band is "
            f"{config.band_hz}; widen the band"
        )
    return band_hz
