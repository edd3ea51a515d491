"""Divide each head's rotary positions by a ratio of its own. `lim.backends.rotary` has the mechanism."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from lim.backends.base import Outline
from lim.backends.prompts import prompt_ids
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.asking import Asked, Asking
from lim.instruments.retrieval.builtin import BuiltIn
from lim.instruments.retrieval.questions import Question, Task
from lim.models.families import ROTARY

NEEDS = ("internals",)
SEARCHED = tuple({"rotary_ratios": pair} for pair in ((1.2, 1.8), (1.0, 1.5), (1.0, 1.2), (1.0, 1.1), (1.0, 1.05)))
SHARES_CONTEXT = True
#: The first layers keep their positions.
_PLAIN_LAYERS = 2


def why_not(outline: Outline, _settings: RetrievalSettings) -> str:
    config = outline.config
    if config.model_type not in ROTARY:
        text = config.get_text_config()
        rotary = getattr(text, "rope_parameters", None) or getattr(text, "rotary_dim", None)
        return f"{config.model_type} has {'an untested kind of' if rotary else 'no'} rotary positions"
    return f"it has only {config.num_hidden_layers} layers" if config.num_hidden_layers <= _PLAIN_LAYERS else ""


def only_a_probe(_task: Task) -> str:
    return ""


def passes(_settings: RetrievalSettings) -> int:
    return 1


def ask(asking: Asking, questions: Sequence[Question]) -> list[Asked]:
    from lim.backends.reader import shared_length
    from lim.backends.rotary import rescaled_positions

    def ids(question: Question) -> list[int]:
        return prompt_ids(asking.model.tokenizer, asking.prompt(question))

    found = []
    for _, (first, *others) in groupby(questions, key=lambda question: question.items):
        # The first pass ranks the heads. In a built-in task it ends before the query, and so serves every question.
        other = replace(first, query="\N{SECTION SIGN}") if isinstance(asking.task, BuiltIn) else first
        with rescaled_positions(asking.model.model, *asking.settings.rotary_ratios, _PLAIN_LAYERS):
            found += asking.plainly([first, *others], first_pass=max(2, shared_length(ids(first), ids(other))))
    return found
