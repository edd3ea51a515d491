"""The quantities that the memory claims speak of."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lim.instruments.recall.curves import transitions
from lim.instruments.recall.events import Recalls
from lim.stats.regions import Regions, regions
from lim.stats.shares import Highest, Lowest, Quantity, Ratio, Share, share
from lim.studies.memory.runs import Run, accuracy, correct
from lim.tasks.trials import is_completion


@dataclass(frozen=True)
class Effects:
    """Statistics of one set of trials."""

    recalls: Recalls
    segment: str
    #: The first serial position that the task can test.
    first_position: int = 1
    #: (trials, positions) Exact first-step probabilities, in place of the first recalls that were decoded.
    first_step: np.ndarray | None = None

    @property
    def subjects(self) -> np.ndarray:
        return self.recalls.subjects

    @property
    def regions(self) -> Regions:
        return regions(self.first_position, self.recalls.asked.shape[1])

    @cached_property
    def accuracy(self) -> Share:
        return share(accuracy(self.recalls, self.segment), self.subjects)

    def raw_recall(self, index: int) -> Share:
        """Of one position, whether or not its item was asked for."""
        return share(self.recalls.recalled[:, index], self.subjects)

    def recall_in(self, positions: slice | np.ndarray) -> Share:
        """The mean of the accuracy curve over these positions, passing over any that no trial tested."""
        given = correct(self.recalls, self.segment)
        return share(given[:, positions], self.subjects, self.recalls.asked[:, positions])

    @cached_property
    def ends_less_middle(self) -> list[Share]:
        start, middle, end = map(self.recall_in, self.regions)
        return [start - middle, end - middle]

    @property
    def u_depth(self) -> Quantity:
        """The lower of start and end, less the middle."""
        return Lowest(self.ends_less_middle)

    def u_depth_less(self, other: "Effects") -> Quantity:
        return Lowest([Highest([own - theirs for theirs in other.ends_less_middle]) for own in self.ends_less_middle])

    @property
    def middle_peak(self) -> Quantity:
        """The middle, less the higher of start and end."""
        return Lowest([end * -1 for end in self.ends_less_middle])

    def first_recalls(self, region: slice) -> Share:
        """In a region, as a multiple of chance."""
        first = self.recalls.first if self.first_step is None else self.first_step
        return share(first[:, region].sum(axis=1), self.subjects) * self._over_chance(region)

    @property
    def primacy(self) -> Share:
        return self.first_recalls(self.regions.start)

    @property
    def recency(self) -> Share:
        return self.first_recalls(self.regions.end)

    def first_recalls_over_middle(self, region: slice) -> Quantity:
        middle = self.regions.middle
        return Ratio(self.first_recalls(region), self.first_recalls(middle), self._half * self._over_chance(middle))

    @property
    def forward_bias(self) -> Quantity:
        """CRP at lag +1 over the mean CRP at lags of size 3 to 5."""
        lags, actual, possible = transitions(self.recalls)
        chosen = lags == 1, (abs(lags) >= 3) & (abs(lags) <= 5)
        near, far = (share(actual[:, own], self.subjects, possible[:, own]) for own in chosen)
        return Ratio(near, far, self._half)

    def _over_chance(self, region: slice) -> float:
        return self.recalls.asked.shape[1] / (region.stop - region.start or np.nan)

    @property
    def _half(self) -> float:
        """What never happened counts as half a trial, which keeps a ratio finite and errs against the claim."""
        return 0.5 * len(np.unique(self.subjects)) / len(self.recalls)


def effects_of(run: Run, segment: str, decoding: str = "", *, ablation: str = "") -> Effects:
    """A segment's statistics under a read-out, `exact` included, or under an ablation."""
    first = run.labels["revealed"] + 1 if is_completion(segment) else 1
    if ablation:
        return Effects(run.ablated[segment, ablation], segment, first)
    if decoding != "exact":
        return Effects(run.recalls[segment, decoding], segment, first)
    exact = None if is_completion(segment) else run.first_step(segment)
    return Effects(run.recalls[segment, run.decoding], segment, first, exact)


def highest_alpha(run: Run) -> tuple[Share, np.ndarray]:
    """The attention that each seed's strongest head gives the first token, and the seed of each sample."""
    samples = run.read("sinks", "samples.parquet")
    alphas = samples.pivot(index=["subject", "sample"], columns=["layer", "head"], values="alpha")
    strongest = np.concatenate([own[own.mean().idxmax()] for _, own in alphas.groupby("subject")])
    subjects = alphas.index.get_level_values("subject").to_numpy()
    return share(strongest, subjects), subjects
