"""Asking a model whose internals are at hand: with quick kernels, and under the remedies that change it."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby
from typing import Any

from lim.backends.base import Answer, Prompt
from lim.backends.kernels import fused_activations, quick_products
from lim.backends.local import Pretrained
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.questions import Question
from lim.instruments.retrieval.rotary import rescaled_positions
from lim.instruments.sinks.ablate import Ablation, ablated
from lim.instruments.sinks.mask import Mask

_EAGER_CHUNK = 256


@contextmanager
def quickly(model: Pretrained) -> Iterator[None]:
    with fused_activations(model.model), quick_products(model.model):
        yield


def answers_under(
    model: Pretrained,
    remedy: str,
    settings: RetrievalSettings,
    mask: Mask | None,
    asked: Sequence[tuple[Question, Prompt]],
) -> list[Answer]:
    reading = {"shared_first": remedy == "rotary", "chunk": _EAGER_CHUNK if remedy == "sink_ablation" else None}
    answers = []
    with _applied(model.model, remedy, settings, mask):
        # The rotary remedy ranks heads by the last token that a context's questions share.
        for _, group in groupby(asked, key=lambda pair: remedy == "rotary" and pair[0].items):
            questions, prompts = zip(*group, strict=True)
            answers += model.answers_to(prompts, [question.answers[0] for question in questions], **reading)
    return answers


def _applied(model: Any, remedy: str, settings: RetrievalSettings, mask: Mask | None) -> AbstractContextManager[Any]:
    if remedy == "rotary":
        return rescaled_positions(model, *settings.rotary_ratios)
    assert mask is not None
    return ablated(model, Ablation(settings.ablation_mode, mask.heads, rate=settings.ablation_rate, seed=settings.seed))
