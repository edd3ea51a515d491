"""Retrieval tasks that need no data.

A trial is one context with a different question for each position. The facts are drawn alike, so this
measures what moving one fact would, and the model reads the context only once.

    key_value                               needle
    otter: 4821                             The old baker waited near the bridge.
    lamp: 1930                              The secret number of the otter is 4821.
    ...                                     ...
    What is the value of the key otter?     What is the secret number of the otter?
    otter:                                  The secret number of the otter is
"""

from abc import abstractmethod
from collections.abc import Callable
from itertools import product

import numpy as np

from lim.instruments.retrieval.questions import Question, Task
from lim.texts.nouns import distinct_nouns

_WHO = ("The old baker", "A tired student", "Our neighbour", "The young doctor", "A quiet farmer", "Her brother")
_DID = ("waited", "read for an hour", "met a friend", "ate lunch", "walked slowly", "sang a song", "fell asleep")
_WHERE = ("near the bridge", "in the garden", "by the river", "at the market", "outside the school", "on the hill")


class _BuiltIn(Task):
    def __init__(self, seed: int) -> None:
        self.seed = seed

    @abstractmethod
    def items(self, facts: list[tuple[str, str]], positions: list[int], rng: np.random.Generator) -> tuple[str, ...]:
        """The context, from a key and a number for each place."""

    def questions(self, trial: int, items: int, positions: list[int]) -> list[Question]:
        rng = np.random.default_rng([self.seed, trial, *self.name.encode()])
        numbers = np.resize(rng.permutation(9000) + 1000, items)
        facts = list(zip(distinct_nouns(items, rng), map(str, numbers), strict=True))
        context = self.items(facts, positions, rng)
        return [Question(context, place, facts[place - 1][0], (facts[place - 1][1],)) for place in positions]

    def correct(self, reply: str, question: Question) -> bool:
        return reply.lstrip().startswith(question.answers[0])

    def settled(self, reply: str, question: Question) -> bool:
        return self.correct(reply, question) or not question.answers[0].startswith(reply.lstrip(" "))


class KeyValue(_BuiltIn):
    name = "key_value"

    def items(self, facts: list[tuple[str, str]], positions: list[int], rng: np.random.Generator) -> tuple[str, ...]:
        return tuple(f"{key}: {number}" for key, number in facts)

    def request(self, question: Question) -> str:
        pairs = "\n".join(question.items)
        return f"Here are some keys and their values.\n\n{pairs}\n\nWhat is the value of the key {question.query}?"

    def lead(self, question: Question) -> str:
        return f"{question.query}:"


class Needle(_BuiltIn):
    """Every tested position holds a needle, so the others are distractors."""

    name = "needle"

    def items(self, facts: list[tuple[str, str]], positions: list[int], rng: np.random.Generator) -> tuple[str, ...]:
        filler = [f"{' '.join(parts)}." for parts in product(_WHO, _DID, _WHERE)]
        sentences = [filler[index] for index in np.resize(rng.permutation(len(filler)), len(facts))]
        for place in positions:
            sentences[place - 1] = "The secret number of the {} is {}.".format(*facts[place - 1])
        return tuple(sentences)

    def request(self, question: Question) -> str:
        text = " ".join(question.items)
        return f"Read this text. {text}\n\nWhat is the secret number of the {question.query}?"

    def lead(self, question: Question) -> str:
        return f"The secret number of the {question.query} is"


BUILT_IN: dict[str, Callable[[int], Task]] = {"key_value": KeyValue, "needle": Needle}
