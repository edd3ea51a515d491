"""The retrieval tasks of a run: built in, or from a user's file."""

from os import PathLike
from pathlib import Path

from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.instruments.retrieval.builtin import BUILT_IN
from lim.instruments.retrieval.datasets import read_task
from lim.instruments.retrieval.questions import Task
from lim.store.paths import file_digest

File = str | PathLike[str] | None


def retrieval_tasks(settings: RetrievalSettings, data: File = None, distractors: File = None) -> list[Task]:
    if data is None:
        if distractors is not None:
            raise LimError("distractors: they go with a data file of documents, but none is given")
        return [BUILT_IN[name](settings.seed) for name in settings.tasks]
    if "tasks" in settings.identity():
        raise LimError("tasks: a data file brings its own task; give one or the other")
    return [read_task(Path(data), None if distractors is None else Path(distractors), settings.trials, settings.seed)]


def file_digests(data: File, distractors: File) -> dict[str, str]:
    """What stands for the files in a digest or a provenance record."""
    return {role: file_digest(Path(file)) for role, file in (("data", data), ("distractors", distractors)) if file}
