"""Ablate the model's attention sinks."""

from collections.abc import Sequence

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.asking import Asked, Asking
from lim.instruments.retrieval.questions import Question, Task

NEEDS = ("internals",)
SEARCHED = ({"ablation_mode": "column", "ablation_rate": 1.0}, {"ablation_mode": "head", "ablation_rate": 1.0})
SHARES_CONTEXT = True
_EAGER_CHUNK = 256


def why_not(outline: Outline, _settings: RetrievalSettings) -> str:
    return "" if outline.has_attention else f"{outline.config.model_type} has no attention"


def only_a_probe(_task: Task) -> str:
    return "it is a probe of what the sinks do"


def passes(_settings: RetrievalSettings) -> int:
    return 1


def ask(asking: Asking, questions: Sequence[Question]) -> list[Asked]:
    from lim.instruments.sinks.ablate import Ablation, ablated

    assert asking.mask
    settings = asking.settings
    ablation = Ablation(settings.ablation_mode, asking.mask.heads, rate=settings.ablation_rate, seed=settings.seed)
    with ablated(asking.model.model, ablation):
        return asking.plainly(questions, chunk=_EAGER_CHUNK)
