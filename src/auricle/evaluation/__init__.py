"""Evaluation of methods on labelled recordings."""

from auricle.evaluation.metrics import Scores
from auricle.evaluation.scoring import evaluate

__all__ = ["Scores", "evaluate"]
