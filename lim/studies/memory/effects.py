"""The quantities that the memory claims speak of, each with one value for every seed or resample."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lim.instruments.recall.curves import transitions
from lim.instruments.recall.events import Recalls
from lim.stats.intervals import Uncertainty
from lim.studies.memory.runs import Run, accuracy, correct
from lim.tasks.trials import is_completion


class Regions(NamedTuple):
    start: slice
    middle: slice
    end: slice


def regions(first: int, last: int) -> Regions:
    """The first, central and last fifth of the positions `first` to `last`, at least two each, as slices from 0."""
    count = last - first + 1
    size = min(count, max(2, round(count / 5)))
    centre = first - 1 + (count - size) // 2
    return Regions(slice(first - 1, first - 1 + size), slice(centre, centre + size), slice(last - size, last))


@dataclass(frozen=True)
class Effects:
    """Statistics of one set of trials. Each is an array for `Uncertainty.estimate`.

    Two sets with the same trials are resampled alike, so their difference is paired.
    """

    recalls: Recalls
    segment: str
    #: The first serial position that the task can test.
    first_position: int = 1
    #: (trials, positions) Exact first-step probabilities, in place of the first recalls that were decoded.
    first_step: np.ndarray | None = None

    @property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self.recalls.subjects)

    @property
    def regions(self) -> Regions:
        return regions(self.first_position, self.recalls.asked.shape[1])

    @cached_property
    def accuracy(self) -> np.ndarray:
        return self.uncertainty.means(accuracy(self.recalls, self.segment))

    @cached_property
    def raw_recall(self) -> np.ndarray:
        """By position, whether or not the item was asked for."""
        return self.uncertainty.means(self.recalls.recalled)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.uncertainty.means(np.stack([correct(self.recalls, self.segment), self.recalls.asked], axis=1))

    def recall_in(self, positions: slice | np.ndarray) -> np.ndarray:
        """The mean of the accuracy curve over these positions, passing over any that no trial tested."""
        given, asked = self._counts[:, 0, positions], self._counts[:, 1, positions]
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.nan_to_num(given / asked).sum(axis=1) / (asked > 0).sum(axis=1)

    @property
    def u_depth(self) -> np.ndarray:
        """The lower of start and end, less the middle."""
        start, middle, end = map(self.recall_in, self.regions)
        return np.minimum(start, end) - middle

    @property
    def middle_peak(self) -> np.ndarray:
        """The middle, less the higher of start and end."""
        start, middle, end = map(self.recall_in, self.regions)
        return middle - np.maximum(start, end)

    @cached_property
    def _first(self) -> np.ndarray:
        return self.uncertainty.means(self.recalls.first if self.first_step is None else self.first_step)

    @property
    def primacy(self) -> np.ndarray:
        """First recalls at the start, as a multiple of chance."""
        return self._first[:, self.regions.start].mean(axis=1) * self._first.shape[1]

    @property
    def recency(self) -> np.ndarray:
        """First recalls at the end, as a multiple of chance."""
        return self._first[:, self.regions.end].mean(axis=1) * self._first.shape[1]

    def first_recalls_over_middle(self, region: slice) -> np.ndarray:
        return self._ratio(self._first[:, region].sum(axis=1), self._first[:, self.regions.middle].sum(axis=1))

    @property
    def forward_bias(self) -> np.ndarray:
        """CRP at lag +1 over the mean CRP at lags of size 3 to 5."""
        lags, actual, possible = transitions(self.recalls)
        far = (abs(lags) >= 3) & (abs(lags) <= 5)
        counts = self.uncertainty.means(np.stack([actual, possible], axis=1))
        with np.errstate(invalid="ignore", divide="ignore"):
            crp = counts[:, 0] / counts[:, 1]
            distant = np.nan_to_num(crp[:, far]).sum(axis=1) / (counts[:, 1, far] > 0).sum(axis=1)
        return self._ratio(crp[:, lags == 1][:, 0], distant)

    def _ratio(self, over: np.ndarray, under: np.ndarray) -> np.ndarray:
        """What never happened counts as half a trial, which keeps the ratio finite and errs against the claim."""
        return over / np.maximum(under, 0.5 * self.uncertainty.seeds / len(self.recalls))


def effects_of(run: Run, segment: str, decoding: str = "", *, ablation: str = "") -> Effects:
    """A segment's statistics under a read-out, `exact` included, or under an ablation."""
    first = run.labels["revealed"] + 1 if is_completion(segment) else 1
    if ablation:
        return Effects(run.ablated[segment, ablation], segment, first)
    if decoding != "exact":
        return Effects(run.recalls[segment, decoding], segment, first)
    exact = None if is_completion(segment) else run.first_step(segment)
    return Effects(run.recalls[segment, run.decoding], segment, first, exact)


def highest_alpha(run: Run) -> tuple[np.ndarray, Uncertainty]:
    """The strongest head's attention to the first token, and the samples that it comes from."""
    samples = run.read("sinks", "samples.parquet")
    alphas = samples.pivot(index=["subject", "sample"], columns=["layer", "head"], values="alpha")
    trials = Uncertainty(alphas.index.get_level_values("subject").to_numpy())
    return trials.means(alphas.to_numpy()).max(axis=1), trials
