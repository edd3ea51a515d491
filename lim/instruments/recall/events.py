"""Scoring events: which serial position each output of each trial recalled."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lim.errors import LimError

COLUMNS = ("subject", "list", "trial_type", "position", "item")
MAX_LIST_LENGTH = 2000
#: Trials times the longest list or response. The arrays below have this many cells.
MAX_CELLS = 200_000_000
INTRUSION, NO_OUTPUT = 0, -1


@dataclass(frozen=True)
class Recalls:
    """Scored trials, one row of each array for a trial, in order of subject and list."""

    #: (trials,) The trial's subject, numbered from 0.
    subjects: np.ndarray
    #: (trials,) The length of the trial's list.
    lengths: np.ndarray
    #: (trials, outputs) The serial position of each output, or INTRUSION, or NO_OUTPUT.
    outputs: np.ndarray
    #: (trials, positions) Whether the response should have held the item.
    asked: np.ndarray

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def studied(self) -> np.ndarray:
        """(trials, positions) Whether the list is long enough to have the position."""
        return np.arange(self.asked.shape[1]) < self.lengths[:, None]

    @cached_property
    def order(self) -> np.ndarray:
        """(trials, positions) The output, from 1, that first recalled the item; 0 if none did."""
        order = np.zeros((len(self), self.asked.shape[1] + 1), dtype=np.int32)
        trials = np.arange(len(self))
        for output in reversed(range(self.outputs.shape[1])):
            order[trials, np.maximum(self.outputs[:, output], 0)] = output + 1
        return order[:, 1:]

    @property
    def recalled(self) -> np.ndarray:
        """(trials, positions) Whether the item was recalled at all."""
        return self.order > 0

    @property
    def first(self) -> np.ndarray:
        """(trials, positions) Whether the item was the trial's first correct recall."""
        return self.order == np.where(self.recalled, self.order, np.iinfo(np.int32).max).min(axis=1, keepdims=True)

    @property
    def in_place(self) -> np.ndarray:
        """(trials, positions) Whether the k-th item asked for was the k-th output, as completion demands."""
        blank = np.clip(self.asked.cumsum(axis=1) - 1, 0, self.outputs.shape[1])
        padded = np.pad(self.outputs, ((0, 0), (0, 1)), constant_values=NO_OUTPUT)
        return self.asked & (np.take_along_axis(padded, blank, axis=1) == np.arange(1, self.asked.shape[1] + 1))

    @property
    def intrusions(self) -> np.ndarray:
        """(trials,) Outputs that were not on the list."""
        return (self.outputs == INTRUSION).sum(axis=1)

    @property
    def repeats(self) -> np.ndarray:
        """(trials,) Outputs of a list item that had been recalled before."""
        return (self.outputs > 0).sum(axis=1) - self.recalled.sum(axis=1)


def score_events(events: pd.DataFrame) -> Recalls:
    """Match recalls to studied items. A row's place in the table does not matter; its index names it in errors."""
    study = (events["trial_type"] == "study").to_numpy()
    if not study.any():
        raise LimError("no row has the trial_type 'study'")
    subject = pd.factorize(events["subject"], sort=True)[0]
    number, lists = pd.factorize(events["list"], sort=True)
    trial, keys = pd.factorize(subject.astype(np.int64) * len(lists) + number, sort=True)
    item, items = pd.factorize(events["item"], use_na_sentinel=False)
    position = events["position"].to_numpy(dtype=np.int64)

    def refuse(rows: np.ndarray, cause: str) -> None:
        if len(rows):
            row = events.iloc[rows[0]]
            where = f"row {events.index[rows[0]]} (subject {row['subject']}, list {row['list']})"
            raise LimError(f"{where}: {cause.format(item=row['item'], position=row['position'])}")

    lengths = np.bincount(trial[study], minlength=len(keys))
    said = np.bincount(trial[~study], minlength=len(keys))
    _check_size(lengths, said)
    studies, recalls = np.flatnonzero(study), np.flatnonzero(~study)
    refuse(recalls[lengths[trial[recalls]] == 0], "a recall from a list that has no study rows")
    studies, repeated = _in_order(studies, trial, position)
    refuse(repeated, "a second item is studied at position {position}; give each list its own number")
    gaps = position[studies] != _ranks(lengths) + 1
    refuse(studies[gaps], "study position {position} is out of sequence; positions must run 1, 2, 3... without gaps")
    recalls, repeated = _in_order(recalls, trial, position)
    refuse(repeated, "a second item is recalled at output position {position}, so their order is unknown")

    pair = trial.astype(np.int64) * len(items) + item
    lookup = pd.Index(pair[studies])
    if not lookup.is_unique:
        refuse(studies[lookup.duplicated()], "'{item}' is studied twice, so its recall has no one serial position")
    match = lookup.get_indexer(pair[recalls])
    outputs = np.full((len(keys), said.max()), NO_OUTPUT, dtype=np.int16)
    outputs[trial[recalls], _ranks(said)] = np.where(match < 0, INTRUSION, position[studies][match])
    asked = np.zeros((len(keys), lengths.max()), dtype=bool)
    asked[trial[studies], position[studies] - 1] = events["asked"].to_numpy()[studies] if "asked" in events else True
    return Recalls(keys // len(lists), lengths, outputs, asked)


def _check_size(lengths: np.ndarray, said: np.ndarray) -> None:
    if lengths.max() > MAX_LIST_LENGTH:
        raise LimError(f"a list has {lengths.max():,} items; the limit is {MAX_LIST_LENGTH:,}")
    if len(lengths) * max(lengths.max(), said.max()) > MAX_CELLS:
        raise LimError(f"lists times the longest list or response exceed the limit of {MAX_CELLS:,}")


def _in_order(rows: np.ndarray, trial: np.ndarray, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows by trial and position, and those among them that repeat both."""
    key = (trial[rows].astype(np.int64) << 32) + position[rows]
    order = np.argsort(key, kind="stable")
    return rows[order], rows[order[1:][np.diff(key[order]) == 0]]


def _ranks(counts: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of consecutive groups of these sizes."""
    return np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
