"""What all retrieval tasks share: items in some order, and a question that one of them answers."""

import re
import string
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

from lim.backends.base import Prompt
from lim.backends.prompts import prompt_and_answer


@dataclass(frozen=True)
class Question:
    #: The pairs, sentences or documents, in the order of the prompt.
    items: tuple[str, ...]
    #: The place of the item that holds the answer, from 1.
    position: int
    query: str
    answers: tuple[str, ...]


class Task(ABC):
    name: str
    #: The items that a prompt has by nature, and the most that it can have.
    natural_items: int | None = None
    most_items: int = 10**6
    #: The trials that the task can give.
    most_trials: int = 10**6

    @abstractmethod
    def questions(self, trial: int, items: int, positions: list[int]) -> list[Question]:
        """One question for each position. Trials count from 1."""

    @abstractmethod
    def request(self, question: Question) -> str:
        """The text that the model is given."""

    @abstractmethod
    def correct(self, reply: str, question: Question) -> bool: ...

    def lead(self, question: Question) -> str:
        """The start of the reply, where the task writes it for the model."""
        return ""

    def settled(self, reply: str, question: Question) -> bool:
        """Whether no further token can change the score."""
        return self.correct(reply, question)

    def where(self, trial: int) -> str:
        """What an error calls this trial."""
        return self.name

    def prompt(self, question: Question, room: int = 100) -> Prompt:
        settled = partial(self.settled, question=question)
        return Prompt(self.request(question), self.lead(question), room=room, settled=settled)

    def encode(self, tokenizer: Any, question: Question) -> tuple[list[int], list[int]]:
        """The tokens of the prompt and of the first answer."""
        return prompt_and_answer(tokenizer, self.prompt(question), question.answers[0])


def spread(items: int, count: int) -> list[int]:
    """Up to `count` evenly spaced positions, the first and the last among them."""
    return sorted({1 + round(step * (items - 1) / (count - 1)) for step in range(count)})


def normalised(text: str) -> str:
    """Lower case, without ASCII punctuation or articles, and with single spaces."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", bare).split())
