"""`lim.remedy`: a model that answers under a remedy, just as it did when that was measured."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Unpack

from lim.api.arguments import Model, Place, RemedyKeys, Tokenizer
from lim.api.measuring import Loading, backends, serving
from lim.api.retrieve import question_files
from lim.backends.prompts import Manner
from lim.config.audit import RetrievalSettings
from lim.errors import LimError, ServerError, unknown
from lim.instruments.retrieval.asking import Asking
from lim.instruments.retrieval.datasets import Documents
from lim.instruments.retrieval.questions import Question
from lim.instruments.retrieval.records import Passage
from lim.instruments.retrieval.remedies import REMEDIES, choose_remedies
from lim.instruments.retrieval.tasks import unfilled_task
from lim.instruments.retrieval.template import Template


class Remedied:
    """Call it with a question and its documents."""

    def __init__(self, name: str, asking: Asking) -> None:
        self._name, self._asking = name, asking

    def __call__(
        self, question: str, documents: Sequence[str | Mapping[str, str]], scores: Sequence[float] | None = None
    ) -> str:
        """The greedy reply. A document is a text, or has `text` and `title`. `reorder` ranks by `scores`, or BM25."""
        if isinstance(documents, str) or not len(documents):
            raise LimError("documents: give a list of at least one")
        if scores is not None and (self._name != "reorder" or len(scores) != len(documents)):
            raise LimError("scores: are for the remedy reorder, one for each document")
        model, task = self._asking.model, copy(self._asking.task)
        task.ranker = None if scores is None else lambda _: list(scores)
        passages = tuple(map(_passage, documents))
        asked = Question(passages if isinstance(task, Documents) else tuple(map(str, passages)), 0, question, ("0",))
        if (context := model.outline.context) and (size := model.outline.size(task.prompt(asked), "0")) > context:
            raise LimError(f"documents: the prompt has {size:,} tokens, and {model.outline.name} takes {context:,}")
        with model.in_use():
            ((_, got),) = REMEDIES[self._name].ask(replace(self._asking, task=task), [asked])
        if got.error:
            raise ServerError(f"{model.outline.name}: {got.error}")
        return str(got.reply)


def _passage(document: str | Mapping[str, str]) -> Passage:
    keys = document if isinstance(document, Mapping) else {"text": document}
    if not (isinstance(text := keys.get("text"), str) and text.strip()):
        raise LimError("documents: each is a text that is not empty, or a mapping with such a 'text'")
    return Passage(text, str(keys.get("title") or ""))


def remedy(
    model: Model,
    name: str,
    *,
    tokenizer: Tokenizer | Place | None = None,
    task: str = "documents",
    template: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    endpoint: str | None = None,
    key_variable: str | None = None,
    timeout: float | None = None,
    **settings: Unpack[RemedyKeys],
) -> Remedied:
    """Load a model, and return a function that asks it under one remedy.

    Args:
        model, tokenizer, template: As for `lim.retrieve`.
        name: `reorder`, `voting`, `attention_sorting`, `calibration` or `rotary`.
        task: Whose wording the prompt has. For a built-in task, a question is the key or noun that it asks about.
        dtype, device, revision, trust_remote_code: How to load the model.
        endpoint, key_variable, timeout: The OpenAI-compatible server that has the model.
        **settings: The remedy's own, and `system` and the others that say how the model is asked.
    """
    usable = [one for one, own in REMEDIES.items() if not own.only_a_probe(unfilled_task("documents"))]
    if name not in usable:
        raise unknown("remedy", name, usable)
    chosen, files = RetrievalSettings.parse({**settings, "remedies": name}), question_files(None, None, template).files
    wording, own = unfilled_task(task, chosen), Template(files["template"]) if files else None
    served = serving(endpoint, tokenizer, key_variable=key_variable, timeout=timeout)
    (outline,), load = backends([(model, tokenizer)], Loading(dtype, device, revision, trust_remote_code, served))
    choose_remedies(chosen, outline)
    wording.put(outline, Manner.of(chosen), own)
    return Remedied(name, Asking(load(0), wording, chosen, scored=False))
