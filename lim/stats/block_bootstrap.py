"""Intervals for sums over the consecutive words of a text, whose windows overlap.

A *resampled* array has the estimate in row 0 and bootstrap replicates after it, so that a statistic
is written once for both.
"""

import numpy as np
from scipy.special import stdtrit

from lim.stats.intervals import RESAMPLES, percentile_interval

#: With fewer blocks than this there is no interval.
MIN_BLOCKS = 4
_MAX_BLOCKS = 500


def resampled_sums(values: np.ndarray, block: int, seed: int) -> np.ndarray:
    """Sum (words, ...) into (1 + RESAMPLES, ...), resampling runs of at least `block` words."""
    blocks = min(len(values) // block, _MAX_BLOCKS)
    total = values.sum(0, dtype=float)
    if blocks < MIN_BLOCKS:
        return np.concatenate([total[None], np.full((RESAMPLES, *total.shape), np.nan)])
    sums = np.add.reduceat(values, np.arange(blocks) * len(values) // blocks, dtype=float)
    counts = np.random.default_rng(seed).multinomial(blocks, np.full(blocks, 1 / blocks), size=RESAMPLES)
    # A bootstrap of few blocks is too narrow. This widens it to the size of Student's interval.
    widening = np.sqrt(blocks / (blocks - 1)) * stdtrit(blocks - 1, 0.975) / 1.96
    return np.concatenate([total[None], total + widening * np.tensordot(counts - 1.0, sums, 1)])


def summarise(resampled: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimate and the ends of its 95% interval.

    Resampling adds noise, which lowers a correlation or a minimum; the interval still includes the estimate.
    """
    low, high = percentile_interval(resampled[1:])
    return resampled[0], np.minimum(low, resampled[0]), np.maximum(high, resampled[0])


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, which is NaN where the denominator is zero."""
    quotient: np.ndarray = numerator / np.where(denominator == 0, np.nan, denominator)
    return quotient
