"""Ask under several orders of the items, and take the commonest answer (after castorini/perm-sc)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from scipy.special import logsumexp

from lim.backends.base import Outline, Prompt
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.asking import Asked, Asking
from lim.instruments.retrieval.builtin import BuiltIn
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.ranking import terms

NEEDS = ("replies",)
SEARCHED = ({"votes": 3}, {"votes": 5}, {"votes": 9})
SHARES_CONTEXT = True
#: Not after an initial, or a title such as "Dr".
_SENTENCE_END = re.compile(r"\n|(?<!\b[A-Z])(?<!\b[A-Z][a-z])[.!?]\s")


def why_not(_outline: Outline, _settings: RetrievalSettings) -> str:
    return ""


def only_a_probe(_task: Task) -> str:
    return ""


def passes(settings: RetrievalSettings) -> int:
    return settings.votes


def ask(asking: Asking, questions: Sequence[Question]) -> list[Asked]:
    def prompt(question: Question) -> Prompt:
        """A reply that stopped as soon as it was wrong would let the right answer into the vote."""
        plain = asking.prompt(question)
        return replace(plain, settled=lambda reply: "\n" in reply.lstrip() and plain.settled(reply))

    votes = range(asking.settings.votes)
    orders = [asking.plainly([shuffled(question, vote) for question in questions], prompt) for vote in votes]
    return [_elected(ballots, isinstance(asking.task, BuiltIn)) for ballots in zip(*orders, strict=True)]


def shuffled(question: Question, vote: int) -> Question:
    """The first vote keeps the order. Questions on one context get the same orders, and so share their passes."""
    items = question.items
    return replace(question, items=tuple(Random(f"{vote} {items[0]}").sample(items, len(items)))) if vote else question


def _elected(ballots: Sequence[Asked], numbers: bool) -> Asked:
    """The reply whose first sentence shares most words, or numbers, with the others. The earliest wins a tie."""
    if failed := [ballot for ballot in ballots if ballot.answer.error]:
        return failed[0]
    lines = [set(terms(_SENTENCE_END.split(ballot.answer.reply.lstrip())[0])) for ballot in ballots]
    lines = [set(filter(str.isdigit, words)) for words in lines] if numbers else lines
    support = [round(sum(len(own & other) / max(1, len(own | other)) for other in lines), 9) for own in lines]
    prompt, answer = ballots[support.index(max(support))]
    log_p = float(logsumexp([ballot.answer.log_p for ballot in ballots], b=1 / len(ballots)))
    return Asked(prompt, replace(answer, log_p=log_p, seconds=sum(ballot.answer.seconds for ballot in ballots)))
