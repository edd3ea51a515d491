"""What all retrieval tasks share: items in some order, and a question that one of them answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from lim.backends.prompts import Manner, Prompt, prompt_and_answer
from lim.instruments.retrieval.template import Template


@dataclass(frozen=True)
class Question:
    #: The pairs, sentences or documents, in the order of the prompt.
    items: tuple[str, ...]
    #: The place of the item that holds the answer, from 1.
    position: int
    query: str
    #: Each is right. The first is the one whose probability is measured.
    answers: tuple[str, ...]
    #: The item that holds the answer, where a task needs it to judge a reply.
    gold: str = ""


class Score(NamedTuple):
    correct: bool
    #: Whether no further word of the reply could change that.
    final: bool


class Task(ABC):
    name: str
    #: The items that a prompt has by nature.
    natural_items: int | None = None
    #: The items that each tested position takes up, and the most positions.
    items_a_position: int = 1
    most_positions: int = 10**6
    #: The trials that the task can give.
    most_trials: int = 10**6

    #: These four say how the task is put to a model; see `put`.
    manner = Manner()
    template: Template | None = None
    chat = False
    led = True
    #: The user's own score for each item, by which `reorder` ranks.
    ranker: Callable[[Question], list[float]] | None = None

    @property
    def most_items(self) -> int:
        return 10**6

    @abstractmethod
    def questions(self, trial: int, items: int, positions: list[int]) -> list[Question]:
        """One question for each position. Trials count from 1."""

    @abstractmethod
    def request(self, question: Question) -> str:
        """The text that the model is given."""

    @abstractmethod
    def score(self, reply: str, question: Question) -> Score: ...

    @abstractmethod
    def strictly_correct(self, reply: str, question: Question) -> bool:
        """By the rule of Liu et al. (2023)."""

    def asked(self, question: Question) -> str:
        """The question as a sentence."""
        return question.query

    def lead(self, question: Question) -> str:
        """The start of the reply, where the task writes it for the model."""
        return ""

    def where(self, trial: int) -> str:
        """What an error calls this trial."""
        return self.name

    def put(self, outline: Any, manner: Manner, template: Template | None) -> None:
        """Settle how this model is asked. A user's `template` writes the request, and then nothing leads the reply."""
        self.manner, self.template, self.chat = manner, template, outline.is_chat(manner)
        leads = bool(self.lead(Question((), 1, "", ("",)))) and not template
        self.led = leads and outline.begins_replies(manner)

    def correct(self, reply: str, question: Question) -> bool:
        return self.score(reply, question).correct

    def settled(self, reply: str, question: Question) -> bool:
        """Whether no further token can change either score."""
        correct, final = self.score(reply, question)
        return final and (not correct or "\n" in reply or self.strictly_correct(reply, question))

    def prompt(self, question: Question, room: int = 100) -> Prompt:
        request = self.template(self.asked(question), question.items) if self.template else self.request(question)
        lead, settled = self.lead(question) * self.led, partial(self.settled, question=question)
        return Prompt(request, lead, room=room, settled=settled, manner=self.manner, verbatim=bool(self.template))

    def encode(self, tokenizer: Any, question: Question) -> tuple[list[int], list[int]]:
        """The tokens of the prompt and of the first answer."""
        return prompt_and_answer(tokenizer, self.prompt(question), question.answers[0])


def spread(items: int, count: int) -> list[int]:
    """Up to `count` evenly spaced positions, the first and the last among them."""
    return sorted({1 + round(step * (items - 1) / (count - 1)) for step in range(count)})
