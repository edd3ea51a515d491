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
    """Every passage of a prompt needs one. If those without ranked last, scoring the right one would give it away."""

    def __init__(self, path: Path) -> None:
        self._path, self._scores = path, read_scores(path)

    def __call__(self, question: Question) -> list[float]:
        own = self._scores.get(_spaced(question.query), {})
        texts = [_spaced(getattr(item, "text", item)) for item in question.items]
        if lacking := [text for text in texts if text not in own]:
            pair = f"the question {question.query[:60]!r} and the passage {lacking[0][:40]!r}"
            raise LimError(f"{self._path}: has no score for {pair}; score each tested question against every passage")
        return [own[text] for text in texts]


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
