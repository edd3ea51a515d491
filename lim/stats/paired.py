"""Comparing two conditions on the same trials."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.multitest import multipletests

from lim.stats.shares import share


def paired_test(first: np.ndarray, second: np.ndarray, subjects: np.ndarray) -> dict[str, float]:
    """The mean `drop` between two accuracies of each trial, its 95% interval, t, p and Cohen's d_z.

    The pairs are trials for one seed, and the seeds' means for several, since one model's trials say nothing
    about another's. Pairs that are all alike would make any drop certain, so p is never below that of the trials.
    """
    drop = share(first, subjects) - share(second, subjects)
    pairs = drop.seeds if len(drop.seeds) > 1 else first - second
    d_z = pairs.mean() / pairs.std(ddof=1) if np.ptp(pairs) > 1e-12 else np.nan
    t = d_z * np.sqrt(len(pairs))
    p = np.fmax(2 * stats.t.sf(abs(t), len(pairs) - 1), drop.p_over_trials())
    return {
        "n": len(pairs),
        **dict(zip(("drop", "low", "high"), drop.estimate(), strict=True)),
        "t": t,
        "p": p,
        "d_z": d_z,
    }


def holm(p_values: ArrayLike) -> np.ndarray:
    """Holm's corrected p-values. A test without one stays in the family, as a test that found nothing."""
    raw = np.asarray(p_values, dtype=float)
    return np.where(np.isnan(raw), np.nan, multipletests(np.nan_to_num(raw, nan=1.0), method="holm")[1])


def stars(p: float) -> str:
    return "*" * sum(p < level for level in (0.05, 0.01, 0.001)) or "n.s."
