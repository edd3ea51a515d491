"""95% intervals. One that too little data cannot give is NaN at both ends."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

RESAMPLES = 1000
#: With fewer independent units than this, a bootstrap is far too narrow to report.
MIN_UNITS = 10
_MAX_UNITS = 2000


class Estimate(NamedTuple):
    value: float
    low: float = np.nan
    high: float = np.nan


def resampled_means(rows: ArrayLike, seed: int = 0) -> np.ndarray:
    """Bootstrap the mean of independent rows: (units, ...) gives (RESAMPLES, ...).

    Beyond 2,000 rows, rows are dealt at random into 2,000 groups and the groups are resampled. The
    mean's distribution is the same, and the time no longer grows with rows times resamples.
    """
    values = np.asarray(rows)
    if len(values) < MIN_UNITS:
        return np.full((RESAMPLES, *values.shape[1:]), np.nan)
    rng = np.random.default_rng(seed)
    flat, sizes = values.reshape(len(values), -1), np.ones(len(values))
    if len(flat) > _MAX_UNITS:
        starts = np.linspace(0, len(flat), _MAX_UNITS, endpoint=False).astype(int)
        sizes = np.diff(starts, append=len(flat))
        flat = np.add.reduceat(flat[rng.permutation(len(flat))], starts, dtype=float)
    counts = rng.multinomial(len(flat), np.full(len(flat), 1 / len(flat)), size=RESAMPLES).astype(float)
    return (counts @ flat / (counts @ sizes)[:, None]).reshape(RESAMPLES, *values.shape[1:])


def percentile_interval(replicates: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The central 95% of bootstrap replicates, along the first axis. Undefined replicates are passed over."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # all replicates undefined
        low, high = np.nanpercentile(np.asarray(replicates, dtype=float), [2.5, 97.5], axis=0)
    return low, high


def t_interval(values: ArrayLike) -> Estimate:
    """The mean of independent estimates, such as those of several seeds, with Student's interval."""
    sample = np.asarray(values, dtype=float)
    mean = float(sample.mean())
    if len(sample) < 2:
        return Estimate(mean)
    half = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample)))
    return Estimate(mean, mean - half, mean + half)


def proportions(hits: np.ndarray, chances: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, ...]:
    """Pooled hits over chances for each column of two (trials, columns) arrays, and the interval's ends.

    One subject gets a bootstrap over trials. Several subjects, or seeds, get Student's interval
    over them, weighted by their chances: with equal chances it is the plain t-interval.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        p = hits.sum(axis=0) / chances.sum(axis=0)
        if subjects.min() == subjects.max():
            means = resampled_means(np.stack([hits, chances], axis=1))
            enough = (chances > 0).sum(axis=0) >= MIN_UNITS
            return p, *(np.where(enough, end, np.nan) for end in percentile_interval(means[:, 0] / means[:, 1]))
        order = np.argsort(subjects, kind="stable")
        starts = np.unique(subjects[order], return_index=True)[1]
        made, had = (np.add.reduceat(counts[order], starts, dtype=float) for counts in (hits, chances))
        units = (had > 0).sum(axis=0)
        error = np.sqrt(units / (units - 1) * ((made - p * had) ** 2).sum(axis=0)) / had.sum(axis=0)
        half = stdtrit(units - 1, 0.975) * error
    return p, np.clip(p - half, 0, 1), np.clip(p + half, 0, 1)


@dataclass(frozen=True)
class Uncertainty:
    """How a statistic of per-trial values gets its interval: over seeds if there are several, else over trials.

    `means` gives one row for each seed, or the sample's own row followed by its resamples. Any
    row-by-row function of that, or difference between two such, goes to `estimate`.
    """

    #: (trials,) Each trial's seed.
    subjects: np.ndarray

    @property
    def seeds(self) -> int:
        return len(np.unique(self.subjects))

    def means(self, values: np.ndarray) -> np.ndarray:
        if self.seeds > 1:
            return np.stack([values[self.subjects == seed].mean(axis=0) for seed in np.unique(self.subjects)])
        return np.concatenate([values.mean(axis=0, keepdims=True), resampled_means(values)])

    def estimate(self, statistic: np.ndarray) -> Estimate:
        if self.seeds > 1:
            return t_interval(statistic)
        return Estimate(float(statistic[0]), *map(float, percentile_interval(statistic[1:])))


def interval_method(subjects: int, called: str = "seeds") -> str:
    """How the intervals were made, in words."""
    return f"t-interval over {subjects} {called}" if subjects > 1 else "bootstrap over trials"
