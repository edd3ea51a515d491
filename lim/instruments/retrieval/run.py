"""Asking a model for an answer at each position of a prompt, plainly and under each remedy."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from lim.backends.base import Answer, Backend, Outline, Prompt
from lim.backends.threads import in_order
from lim.config.audit import RetrievalSettings
from lim.errors import ServerError
from lim.formats.parquet import growing_tables
from lim.instruments.base import FAILED, LEFT_OUT, Given, Work
from lim.instruments.retrieval.builtin import BuiltIn
from lim.instruments.retrieval.datasets import Documents
from lim.instruments.retrieval.grid import Cell, retrieval_grid
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.remedies import INSIDE, choose_remedies
from lim.instruments.retrieval.reorder import to_edges
from lim.instruments.retrieval.tasks import retrieval_tasks
from lim.instruments.sinks.mask import Mask, sink_mask
from lim.progress import progress

NEEDS = ("replies",)
PLAIN = "none"
#: What tables call the ablation when no head is a sink and the strongest are ablated instead.
NO_SINKS = "strongest_head_ablation"
#: Rows are written out once their prompts have this many characters.
_HELD = 2**22


@dataclass(frozen=True)
class Round:
    """Questions that are asked and saved together."""

    table: str
    name: str
    trial: int
    remedy: str
    labels: dict[str, Any]
    task: Task
    questions: list[Question]


def prepare(outline: Outline, settings: RetrievalSettings, given: Given) -> list[Cell]:
    choose_remedies(settings, outline)
    return retrieval_grid(retrieval_tasks(outline, settings, given.files), settings, outline)


def prompts(outline: Outline, settings: RetrievalSettings, cells: list[Cell]) -> Iterator[Prompt]:
    for one in _rounds(cells, choose_remedies(settings, outline)[0], settings):
        yield from (one.task.prompt(question, settings.max_new_tokens) for question in one.questions)


def run(model: Any, cells: list[Cell], work: Work) -> None:
    """`answers.parquet` has a row for each question that was put, and `control_answers.parquet` for each control."""
    settings, mask, local = work.settings, None, "internals" in model.outline.offers
    remedies, untried = choose_remedies(settings, model.outline)
    if "sink_ablation" in remedies:
        assert work.sinks
        if why := work.sinks.facts.get(LEFT_OUT):
            remedies.remove("sink_ablation")
            untried["sink_ablation"] = why
        else:
            mask = sink_mask(work.sinks.folder, work.sinks.settings.threshold)
    pieces = work.pieces.within(lambda: mask and mask.heads)

    def rows_of(one: Round) -> tuple[str, list[dict[str, Any]]]:
        compute = partial(_trial, model, one, settings, mask)
        rows = pieces.remember(one.name, compute, keep=lambda piece: not piece["answers"][0]["error"])["answers"]
        remedy = {"remedy": NO_SINKS} if one.remedy == "sink_ablation" and mask and not mask.found else {}
        return one.table, [{**one.labels, **remedy, "trial": one.trial, **row} for row in rows]

    rounds = _rounds(cells, remedies, settings) if local else _singly(_rounds(cells, remedies, settings))
    held: dict[str, list[dict[str, Any]]] = {}
    failures, asked, characters = list[str](), 0, 0
    with ExitStack() as stack:
        if local:
            from lim.instruments.retrieval.inside import quickly  # a served model needs no torch

            stack.enter_context(quickly(model))
        append = stack.enter_context(growing_tables(work.out))
        total = _questions(cells, remedies, settings)
        bar = stack.enter_context(progress(what="retrieval", unit="question", total=total, smoothing=0.05))
        for table, rows in stack.enter_context(in_order(rows_of, rounds, model.concurrency)):
            held.setdefault(table, []).extend(rows)
            failures += [row["error"] for row in rows if row["error"]]
            asked, characters = asked + len(rows), characters + sum(len(row["prompt"]) for row in rows)
            if characters > _HELD:
                append(_frames(held, local))
                held, characters = {}, 0
            bar.update(len(rows))
        append(_frames(held, local))
    if len(failures) == asked:
        raise ServerError(f"{model.outline.name}: every request failed, the last with {failures[-1]}")
    work.facts.update(untried=untried, ablated_heads=mask and mask.heads)
    if failures:
        work.facts[FAILED] = len(failures)


def _frames(held: dict[str, list[dict[str, Any]]], local: bool) -> dict[str, pd.DataFrame]:
    scores = dict.fromkeys(("correct", "correct_strict"), bool if local else "boolean")  # a failed request has none
    return {table: pd.DataFrame(rows).astype(scores) for table, rows in held.items()}


def _trials(cells: list[Cell], remedies: list[str], settings: RetrievalSettings) -> Iterator[tuple[int, Cell, str]]:
    """Trials go outermost, so that the time left is soon a fair estimate."""
    for trial in range(1, settings.trials + 1):
        for cell in (cell for cell in cells if trial <= cell.trials):
            yield trial, cell, PLAIN
            yield from ((trial, cell, name) for name in remedies if trial <= (settings.remedy_trials or trial))


def _questions(cells: list[Cell], remedies: list[str], settings: RetrievalSettings) -> int:
    trials = _trials(cells, remedies, settings)
    asked = sum(1 if _puts_one(cell, remedy) else len(cell.positions) for _, cell, remedy in trials)
    return asked + 2 * cells[0].trials * (settings.controls and isinstance(cells[0].task, Documents))


def _puts_one(cell: Cell, remedy: str) -> bool:
    """Each query of a built-in task reorders the context its own way, so that a trial could not share it."""
    return remedy == "reorder" and isinstance(cell.task, BuiltIn)


def _rounds(cells: list[Cell], remedies: list[str], settings: RetrievalSettings) -> Iterator[Round]:
    for trial, cell, remedy in _trials(cells, remedies, settings):
        task, questions = cell.task, cell.questions(trial)
        if settings.controls and isinstance(task, Documents) and cell is cells[0] and remedy == PLAIN:
            for name, question in task.controls(trial).items():
                labels: dict[str, Any] = {"task": task.name, "control": name}
                yield Round("control_answers", f"{name}-{trial}", trial, PLAIN, labels, task, [question])
        if _puts_one(cell, remedy):
            stride = 7 if len(questions) % 7 else 1  # it visits all depths early
            questions = [questions[(trial - 1) * stride % len(questions)]]
        if remedy == "reorder":
            questions = [to_edges(question, settings.reorder_top) for question in questions]
        labels = {"task": task.name, "context_length": cell.context_length, "items": cell.items, "remedy": remedy}
        name = f"{task.name}-{cell.context_length}-{cell.items}-{remedy}-{trial}"
        yield Round("answers", name, trial, remedy, labels, task, questions)


def _singly(rounds: Iterator[Round]) -> Iterator[Round]:
    """Each request to a server is saved on its own, since each is paid for."""
    for whole in rounds:
        yield from (replace(whole, name=f"{whole.name}-{one.position}", questions=[one]) for one in whole.questions)


def _trial(model: Any, one: Round, settings: RetrievalSettings, mask: Mask | None) -> dict[str, Any]:
    asked = [(question, one.task.prompt(question, settings.max_new_tokens)) for question in one.questions]
    if one.remedy in INSIDE:
        from lim.instruments.retrieval.inside import answers_under

        answers = answers_under(model, one.remedy, settings, mask, asked)
    else:
        answers = model.answers_to([prompt for _, prompt in asked], [question.answers[0] for question, _ in asked])
    return {"answers": [answer_row(model, one.task, *pair, got) for pair, got in zip(asked, answers, strict=True)]}


def answer_row(model: Backend, task: Task, question: Question, prompt: Prompt, got: Answer) -> dict[str, Any]:
    correct, final = task.score(got.reply, question)
    cut = got.cut and not final
    outcome = "failed" if got.error else "correct" if correct else "cut" if cut or got.hurried else "wrong"
    scores = {"correct": correct, "correct_strict": task.strictly_correct(got.reply, question)}
    row = {"position": question.position, "tokens": got.tokens, "answer": question.answers[0], "reply": got.reply}
    row |= {"correct": None, "log_p": got.log_p, "cut": cut, "outcome": outcome, "correct_strict": None}
    row |= {} if got.error else scores
    row |= {"error": got.error, "thought": got.thought, "documents": len(question.items), "lead": prompt.lead}
    return row | {"prompt": model.outline.as_sent(prompt)}
