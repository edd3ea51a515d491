"""Move the items that got most attention to the end, and ask again (Peysakhovich and Lerer 2023, arXiv 2310.01427)."""

import time
from collections.abc import Sequence
from dataclasses import replace

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.asking import Asked, Asking
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.spans import item_means, owners_of, why_unread

NEEDS = ("internals",)
SEARCHED = ({"sorting_rounds": 1}, {"sorting_rounds": 2})
SHARES_CONTEXT = False


def why_not(outline: Outline, _settings: RetrievalSettings) -> str:
    return why_unread(outline)


def only_a_probe(_task: Task) -> str:
    return ""


def passes(settings: RetrievalSettings) -> int:
    return 1 + settings.sorting_rounds


def ask(asking: Asking, questions: Sequence[Question]) -> list[Asked]:
    from lim.backends.attention import last_attention
    from lim.backends.reader import Reader

    model, found = asking.model.model, []
    for question in questions:
        started = time.perf_counter()
        for _ in range(asking.settings.sorting_rounds):
            ids, owners = owners_of(asking.model.tokenizer, asking.prompt(question), question.items)
            order = item_means(last_attention(model, Reader(model), ids)[1].values(), owners).argsort(kind="stable")
            question = replace(question, items=tuple(question.items[index] for index in order))
        sorting = time.perf_counter() - started
        found.append(asking.plainly([question])[0].after(sorting))
    return found
