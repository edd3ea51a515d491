"""Asking a model for an answer at each position of a prompt, plainly and under each remedy."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from lim.backends.base import Outline
from lim.backends.kernels import fused_activations, quick_products
from lim.backends.local import Pretrained
from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.instruments.base import Given, Work
from lim.instruments.retrieval.builtin import BUILT_IN
from lim.instruments.retrieval.datasets import read_task
from lim.instruments.retrieval.grid import Cell, retrieval_grid
from lim.instruments.retrieval.questions import Task
from lim.instruments.retrieval.reorder import to_edges
from lim.instruments.retrieval.rotary import rescaled_positions, why_not_rotary
from lim.instruments.sinks.ablate import Ablation, ablated
from lim.instruments.sinks.mask import Mask, sink_mask
from lim.progress import progress

NEEDS = ("replies", "log-probabilities")
PLAIN = "none"
#: What tables call the ablation when no head is a sink and the strongest are ablated instead.
NO_SINKS = "strongest_head_ablation"
_EAGER_CHUNK = 256


def prepare(outline: Outline, settings: RetrievalSettings, given: Given) -> list[Cell]:
    tasks = retrieval_tasks(settings, **given.files)
    choose_remedies(settings, outline)
    return retrieval_grid(tasks, settings, outline)


def retrieval_tasks(
    settings: RetrievalSettings, data: Path | None = None, distractors: Path | None = None
) -> list[Task]:
    """Built in, or from a user's file."""
    if data is None:
        if distractors is not None:
            raise LimError("distractors: they go with a data file of documents, but none is given")
        return [BUILT_IN[name](settings.seed) for name in settings.tasks]
    if "tasks" in settings.identity():
        raise LimError("tasks: a data file brings its own task; give one or the other")
    return [read_task(data, distractors, settings.trials, settings.seed)]


def choose_remedies(settings: RetrievalSettings, outline: Outline) -> tuple[list[str], dict[str, str]]:
    """The remedies to run, and why "all" left out any other. One that is named but cannot run is refused."""
    obstacles = {
        "reorder": None,
        "rotary": why_not_rotary(outline.config),
        "sink_ablation": None if outline.has_attention else f"{outline.config.model_type} has no attention",
    }
    for name in settings.remedies:
        if why := obstacles.get(name):
            raise LimError(f"remedies: {name} does not suit {outline.name}: {why}")
    wanted = [name for name in obstacles if {name, "all"} & set(settings.remedies)]
    return [name for name in wanted if not obstacles[name]], {name: why for name in wanted if (why := obstacles[name])}


def run(model: Pretrained, cells: list[Cell], work: Work) -> None:
    """`answers.parquet`: a row for each question that was put."""
    settings, mask, rows = work.settings, None, []
    remedies, untried = choose_remedies(settings, model.outline)
    if "sink_ablation" in remedies:
        assert work.sinks
        mask = sink_mask(work.sinks.folder, work.sinks.settings.threshold)
    pieces = work.pieces.within(lambda: mask and mask.heads)
    # Trials go outermost, so that the time left is soon a fair estimate.
    trials = [
        (trial, cell, remedy)
        for trial in range(1, settings.trials + 1)
        for cell in cells
        for remedy in (PLAIN, *remedies)
        if trial <= cell.trials and (remedy == PLAIN or trial <= (settings.remedy_trials or trial))
    ]
    with fused_activations(model.model), quick_products(model.model):
        for trial, cell, remedy in progress(trials, what="retrieval", unit="trial", smoothing=0.05):
            labels = {"task": cell.task.name, "context_length": cell.context_length, "items": cell.items}
            labels["remedy"] = NO_SINKS if remedy == "sink_ablation" and mask and not mask.found else remedy
            compute = partial(_trial, model, cell, trial, remedy, settings, mask)
            piece = pieces.remember(f"{cell.task.name}-{cell.context_length}-{remedy}-{trial}", compute)
            rows += [{**labels, "trial": trial, **answer} for answer in piece["answers"]]
    pd.DataFrame(rows).to_parquet(work.out / "answers.parquet", index=False)
    work.facts.update(untried=untried, ablated_heads=mask and mask.heads)


def _trial(
    model: Pretrained, cell: Cell, trial: int, remedy: str, settings: RetrievalSettings, mask: Mask | None
) -> dict[str, list[dict[str, Any]]]:
    questions = cell.questions(trial)
    if remedy == "reorder":
        if questions[0].query != questions[-1].query:
            # Each query reorders the context its own way, so a trial puts one; a stride of 7 visits all depths early.
            stride = 7 if len(questions) % 7 else 1
            questions = [questions[(trial - 1) * stride % len(questions)]]
        questions = [to_edges(question, settings.reorder_top) for question in questions]
    # The rotary remedy ranks heads by the last token that a context's questions share.
    groups = [list(group) for _, group in groupby(questions, key=lambda one: remedy == "rotary" and one.items)]
    reading = {"shared_first": remedy == "rotary", "chunk": _EAGER_CHUNK if remedy == "sink_ablation" else None}
    answers = []
    with _applied(model.model, remedy, settings, mask):
        for group in groups:
            prompts = [cell.task.prompt(question, settings.max_new_tokens) for question in group]
            answers += model.answers_to(prompts, [question.answers[0] for question in group], **reading)
    rows = [
        {"position": question.position, "tokens": got.tokens, "answer": question.answers[0], "reply": got.reply}
        | {"correct": cell.task.correct(got.reply, question), "log_p": got.log_p, "cut": got.cut}
        for question, got in zip(questions, answers, strict=True)
    ]
    return {"answers": rows}


def _applied(model: Any, remedy: str, settings: RetrievalSettings, mask: Mask | None) -> AbstractContextManager[Any]:
    if remedy == "rotary":
        return rescaled_positions(model, *settings.rotary_ratios)
    if remedy == "sink_ablation":
        assert mask is not None
        ablation = Ablation(settings.ablation_mode, mask.heads, rate=settings.ablation_rate, seed=settings.seed)
        return ablated(model, ablation)
    return nullcontext()
