"""The tasks that a run's settings and files ask for, ready for one model."""

from collections.abc import Callable, Mapping
from pathlib import Path

from lim.backends.base import Outline
from lim.backends.prompts import Manner
from lim.config.audit import RetrievalSettings
from lim.errors import LimError, unknown
from lim.instruments.retrieval.builtin import KeyValue, Needle
from lim.instruments.retrieval.datasets import Documents, KeyValueFile, read_task
from lim.instruments.retrieval.harder import Chain, Indirect, MultiNeedle, NearMiss
from lim.instruments.retrieval.questions import Task
from lim.instruments.retrieval.ranking import OwnScores
from lim.instruments.retrieval.records import Record
from lim.instruments.retrieval.template import Template

BUILT_IN: dict[str, Callable[[RetrievalSettings], Task]] = {
    "key_value": lambda settings: KeyValue(settings.seed),
    "needle": lambda settings: Needle(settings.seed),
    "multi_needle": lambda settings: MultiNeedle(settings.seed, settings.needles),
    "chain": lambda settings: Chain(settings.seed, settings.hops),
    "near_miss": lambda settings: NearMiss(settings.seed),
    "indirect": lambda settings: Indirect(settings.seed),
}


def retrieval_tasks(outline: Outline, settings: RetrievalSettings, files: Mapping[str, Path]) -> list[Task]:
    if "data" not in files:
        if stray := "distractors" if "distractors" in files else "columns" if settings.columns else "":
            raise LimError(f"{stray}: they go with a data file of documents, but none is given")
        tasks = [BUILT_IN[name](settings) for name in settings.tasks]
    elif "tasks" in settings.identity():
        raise LimError("tasks: a data file brings its own task; give one or the other")
    else:
        tasks = [read_task(files["data"], files.get("distractors"), settings.trials, settings.seed, settings.columns)]
    if "scores" in files:
        if not isinstance(tasks[0], Documents):
            raise LimError("scores: they go with a data file of documents, but none is given")
        tasks[0].ranker = OwnScores(files["scores"])
    template = Template(files["template"]) if "template" in files else None
    for task in tasks:
        task.put(outline, Manner.of(settings), template)
        if settings.controls and isinstance(task, Documents):
            task.prompt(task.controls(1)["no_documents"])  # a template that needs a document fails now
    return tasks


def unfilled_task(name: str, settings: RetrievalSettings | None = None) -> Task:
    """A task for its wording alone."""
    blank = [Record("", "", ("",), "")]
    tasks = {task.name: task for task in (Documents(blank, [], 0, 1), KeyValueFile(blank))}
    if name not in (*tasks, *BUILT_IN):
        raise unknown("task", name, [*tasks, *BUILT_IN])
    return tasks.get(name) or BUILT_IN[name](settings or RetrievalSettings())
