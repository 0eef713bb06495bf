"""Confidence intervals (95%) and significance tests. Undefined values are NaN."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from auricle.arraytypes import FloatArray
from auricle.evaluation.matching import Matches
from auricle.evaluation.metrics import Scores, compute_scores

_RESAMPLE_COUNT = 400


def compute_bootstrap_intervals(recordings: Sequence[Matches]) -> dict[str, tuple[float, float]]:
    """Return an interval per score, resampling whole `recordings` because their frames are correlated."""
    resamples = np.random.default_rng(0).integers(len(recordings), size=(_RESAMPLE_COUNT, len(recordings)))
    scores = np.array(
        [compute_scores([recordings[index] for index in resample]) for resample in resamples], float
    )
    return dict(zip(Scores._fields, zip(*np.percentile(scores, [2.5, 97.5], axis=0).tolist())))


def compute_student_interval(values: FloatArray) -> tuple[float, float]:
    """Return Student's interval for the mean of two or more `values`."""
    half_width = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half_width), float(values.mean() + half_width)


def compute_paired_p_value(first: FloatArray, second: FloatArray) -> float:
    """Return the p-value of a two-sided paired t-test between `first` and `second`."""
    return float(stats.ttest_rel(first, second).pvalue) if np.ptp(first - second) > 1e-9 else np.nan
