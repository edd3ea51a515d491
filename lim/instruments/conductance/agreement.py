"""How alike two profiles would be without the noise of their samples, which lowers any correlation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lim.instruments.conductance.word_scores import TextScores
from lim.stats.block_bootstrap import ratio, resampled_sums


class Signal(NamedTuple):
    """A profile, centred over positions, and its variance less the noise. Both are resampled."""

    profile: np.ndarray
    #: The covariance of the text's halves: the profile's variance times its split-half reliability.
    variance: np.ndarray


def signal(text: TextScores, of: Callable[[np.ndarray], np.ndarray] = lambda profile: profile) -> Signal:
    sums, counts = (
        resampled_sums(values, text.reach, text.seed, halves=True)
        for values in (text.values, np.ones((len(text.values), 1, 1)))
    )
    first, second = (half - half.mean(-1, keepdims=True) for half in map(of, ratio(sums, counts)))
    return Signal((first + second) / 2, (first * second).sum(-1))


def corrected_r(one: Signal, other: Signal) -> np.ndarray:
    """Spearman's correction for attenuation. NaN where a text's halves do not agree at all."""
    reliable = (one.variance > 0) & (other.variance > 0)
    return ratio((one.profile * other.profile).sum(-1), np.sqrt(np.where(reliable, one.variance * other.variance, 0)))
