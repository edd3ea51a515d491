"""A remedy that needs no access to the model: put the items that best match the query at the edges."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lim.instruments.retrieval.questions import Question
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


def to_edges(question: Question, top: int | None = None) -> Question:
    """The best item first, the second last, the third second, and so on for `top` items. The rest keep their order.

    The ranking sees only the query, never the answer. `position` stays the answer's place before the move.
    """
    scores = bm25(question.items, question.query)
    ranked = sorted(range(len(scores)), key=lambda index: -scores[index])[:top]
    order = [*ranked[::2], *sorted(set(range(len(scores))) - set(ranked)), *reversed(ranked[1::2])]
    return replace(question, items=tuple(question.items[index] for index in order))
