"""Put the items that a ranker finds best at the edges. The ranker is BM25, or the user's own scores."""

from collections.abc import Sequence

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.asking import Asked, Asking
from lim.instruments.retrieval.datasets import Documents
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.ranking import ranked, to_edges

NEEDS = ("replies",)
SEARCHED = ({"reorder_top": None}, {"reorder_top": 1}, {"reorder_top": 4})
SHARES_CONTEXT = False


def why_not(_outline: Outline, _settings: RetrievalSettings) -> str:
    return ""


def only_a_probe(task: Task) -> str:
    return "" if isinstance(task, Documents) else "on this task the question's words hand its ranker the answer"


def passes(_settings: RetrievalSettings) -> int:
    return 1


def ask(asking: Asking, questions: Sequence[Question]) -> list[Asked]:
    top = asking.settings.reorder_top
    return asking.plainly([to_edges(question, ranked(asking.task, question)[:top]) for question in questions])
