"""Conversions between log-odds and probabilities."""

import numpy as np

from auricle.arraytypes import FloatArray


def logistic(logit: FloatArray) -> FloatArray:
    """Return 1 / (1 + exp(-logit)), without overflow."""
    return 0.5 + 0.5 * np.tanh(logit / 2)
