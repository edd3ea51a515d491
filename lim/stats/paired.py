"""Comparing two conditions on the same trials."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.multitest import multipletests


def paired_test(first: ArrayLike, second: ArrayLike) -> dict[str, float]:
    """The mean `drop` from first to second, its 95% interval, t, p and Cohen's d_z."""
    drops = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # identical pairs leave t undefined
        test = stats.ttest_rel(first, second)
        low, high = test.confidence_interval()
    if len(drops) > 1 and np.ptp(drops) == 0:
        low = high = drops[0]
    size = test.statistic / np.sqrt(len(drops))
    return {
        "n": len(drops),
        "drop": drops.mean(),
        "low": low,
        "high": high,
        "t": test.statistic,
        "p": test.pvalue,
        "d_z": size,
    }


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's corrected p-values. A test without one stays in the family, as a test that found nothing."""
    raw = np.asarray(p_values, dtype=float)
    return np.where(np.isnan(raw), np.nan, multipletests(np.nan_to_num(raw, nan=1.0), method="holm")[1])


def stars(p: float) -> str:
    return "*" * sum(p < level for level in (0.05, 0.01, 0.001)) or "n.s."
