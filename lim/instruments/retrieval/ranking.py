"""Ranking a question's items, by BM25 or by the user's own scores."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lim.errors import LimError
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.records import read_scores
from lim.instruments.retrieval.scoring import UNSPACED

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75


def terms(text: str) -> list[str]:
    """Words; in a script without spaces, each character and each pair of neighbours."""
    found = re.findall(rf"[^\W{UNSPACED}]+", text.lower())
    for run in re.findall(rf"[{UNSPACED}]+", text):
        found += [*run, *(run[index : index + 2] for index in range(len(run) - 1))]
    return found


def bm25(items: Sequence[str], query: str) -> list[float]:
    """Okapi BM25 with Lucene's inverse document frequency, counted over these items alone."""
    bags = [Counter(terms(item)) for item in items]
    mean_length = sum(bag.total() for bag in bags) / len(bags) or 1
    scores = [0.0] * len(bags)
    for word in dict.fromkeys(terms(query)):
        holders = sum(word in bag for bag in bags)
        rarity = math.log(1 + (len(bags) - holders + 0.5) / (holders + 0.5))
        for index, bag in enumerate(bags):
            damping = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * bag.total() / mean_length)
            scores[index] += rarity * bag[word] / (bag[word] + damping)
    return scores


class OwnScores:
    """A passage that has no score for a question ranks below those that have."""

    def __init__(self, path: Path, queries: Sequence[str]) -> None:
        self._scores = read_scores(path)
        for query in queries:
            if len(self._scores.get(_spaced(query), ())) < 2:
                raise LimError(f"{path}: has scores of fewer than two passages for the question {query[:60]!r}")

    def __call__(self, question: Question) -> list[float]:
        own = self._scores[_spaced(question.query)]
        lowest = min(own.values())
        return [own.get(_spaced(getattr(item, "text", item)), lowest - abs(lowest) - 1) for item in question.items]


def _spaced(text: str) -> str:
    return " ".join(text.split())


def ranked(task: Task, question: Question) -> list[int]:
    """The items' indices, the best first. The ranking sees only the query, never the answer."""
    scores = task.ranker(question) if task.ranker else bm25(question.items, question.query)
    return sorted(range(len(scores)), key=lambda index: -scores[index])


def to_edges(question: Question, best: Sequence[int]) -> Question:
    """The first of `best` goes first, the second last, the third second, and so on. The rest keep their order.

    `position` stays the answer's place before the move.
    """
    order = [*best[::2], *sorted(set(range(len(question.items))) - set(best)), *reversed(best[1::2])]
    return replace(question, items=tuple(question.items[index] for index in order))
