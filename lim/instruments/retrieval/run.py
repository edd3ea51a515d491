"""Asking a model for an answer at each position of a prompt, plainly and under each remedy."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import pandas as pd

from lim.backends.base import Answer, Backend, Outline, Prompt
from lim.backends.threads import in_order
from lim.config.audit import RetrievalSettings
from lim.errors import LimError, ServerError
from lim.formats.parquet import growing_tables
from lim.instruments.base import FAILED, LEFT_OUT, Given, Work
from lim.instruments.retrieval import PLAIN
from lim.instruments.retrieval.asking import Asking
from lim.instruments.retrieval.grid import Cell, retrieval_grid
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.retrieval.records import Passage
from lim.instruments.retrieval.remedies import REMEDIES, choose_remedies, settings_of
from lim.instruments.retrieval.rounds import Round, judged_rounds, longest_cells, question_count, search_rounds, singly
from lim.instruments.retrieval.search import search_table
from lim.instruments.retrieval.tasks import retrieval_tasks
from lim.instruments.sinks.mask import Mask, sink_mask
from lim.progress import progress
from lim.store.paths import digest

NEEDS = ("replies",)
#: What tables call the ablation when no head is a sink and the strongest are ablated instead.
NO_SINKS = "strongest_head_ablation"
#: Rows are written out once their prompts have this many characters.
_HELD = 2**22
_SEARCHED = ["remedy", "settings", "correct", "log_p"]


def prepare(outline: Outline, settings: RetrievalSettings, given: Given) -> list[Cell]:
    """A cell's `trials` are those that are judged. It can give a search's trials after them."""
    choose_remedies(settings, outline)
    every = settings.model_copy(update={"trials": settings.trials + settings.search_trials})
    cells = retrieval_grid(retrieval_tasks(outline, every, given.files), every, outline)
    if (fewest := min(cell.trials for cell in cells)) <= settings.search_trials:
        raise LimError(
            f"search_trials: {settings.search_trials} would leave none of the {fewest} questions to judge on"
        )
    for cell in cells:
        if ranker := cell.task.ranker:
            for trial in range(1, cell.trials + 1):
                ranker(cell.questions(trial)[0])  # a missing score fails now
    return [replace(cell, trials=cell.trials - settings.search_trials) for cell in cells]


def prompts(outline: Outline, settings: RetrievalSettings, cells: list[Cell]) -> Iterator[Prompt]:
    """In the items' first order, and as if a search kept the given settings."""
    remedies = choose_remedies(settings, outline)[0]
    judged = judged_rounds(cells, dict.fromkeys(remedies, settings), settings)
    for one in chain(search_rounds(cells, remedies, settings), judged):
        yield from [one.task.prompt(question, settings.max_new_tokens) for question in one.questions] * one.passes


def run(model: Any, cells: list[Cell], work: Work) -> None:
    """`answers.parquet` has a row for each question that was put; `control_answers` and `search_answers` are alike.

    With remedies, `costs` has a row for each round, and `examples` one question of each remedy.
    """
    settings, mask = work.settings, None
    remedies, untried = choose_remedies(settings, model.outline)
    if "sink_ablation" in remedies:
        assert work.sinks
        if why := work.sinks.facts.get(LEFT_OUT):
            remedies.remove("sink_ablation")
            untried["sink_ablation"] = why
        else:
            mask = sink_mask(work.sinks.folder, work.sinks.settings.threshold)
    with ExitStack() as stack:
        if "internals" in model.outline.offers:
            from lim.backends.kernels import quickly  # a served model needs no torch

            stack.enter_context(quickly(model.model))
        asker = _Asker(model, work, mask, stack.enter_context(growing_tables(work.out)))
        chosen = dict.fromkeys(remedies, settings) | asker.search(cells, remedies)
        costs, examples, shown = [], dict[str, Any](), longest_cells(cells)[0]
        total = question_count(cells, remedies, settings)
        for one, rows, seconds in asker.put(judged_rounds(cells, chosen, settings), "retrieval", total):
            if remedies and one.table == "answers" and not (row := rows[0])["error"]:
                cost = {"tokens": one.passes * row["tokens"], "seconds": seconds}
                costs.append({key: row[key] for key in (*one.labels, "trial")} | cost)
                if (one.task, row["context_length"]) == (shown.task, shown.context_length):
                    examples.setdefault(one.remedy, _example(one, row["reply"]))
    if len(asker.failures) == asker.asked:
        raise ServerError(f"{model.outline.name}: every request failed, the last with {asker.failures[-1]}")
    work.facts.update(untried=untried, ablated_heads=mask and mask.heads)
    if costs:
        pd.DataFrame(costs).to_parquet(work.out / "costs.parquet")
        (work.out / "examples.json").write_text(json.dumps(examples), encoding="utf-8")
        work.facts["remedies"] = {
            asker.label(name): {"settings": settings_of(name, own), "probe": REMEDIES[name].only_a_probe(shown.task)}
            for name, own in chosen.items()
        }
    if asker.failures:
        work.facts[FAILED] = len(asker.failures)


class _Asker:
    """Puts rounds to a model, and stores their rows."""

    def __init__(self, model: Any, work: Work, mask: Mask | None, append: Callable[[Any], None]) -> None:
        self._model, self._settings, self._mask, self._append = model, work.settings, mask, append
        self._pieces, self._local = work.pieces.within(lambda: mask and mask.heads), "internals" in model.outline.offers
        self.asked, self.failures = 0, list[str]()

    def label(self, remedy: str) -> str:
        return NO_SINKS if remedy == "sink_ablation" and self._mask and not self._mask.found else remedy

    def search(self, cells: list[Cell], remedies: list[str]) -> dict[str, RetrievalSettings]:
        """Each remedy's best settings."""
        if not (self._settings.search_trials and remedies):
            return {}
        total = sum(len(one.questions) for one in search_rounds(cells, remedies, self._settings))
        put = self.put(search_rounds(cells, remedies, self._settings), "search", total)
        rows = [{key: row[key] for key in _SEARCHED} | {"remedy": one.remedy} for one, own, _ in put for row in own]
        best = search_table(pd.DataFrame(rows)).query("chosen")
        return {row.remedy: self._settings.changed(json.loads(row.settings)) for row in best.itertuples()}

    def put(self, rounds: Iterator[Round], what: str, total: int) -> Iterator[tuple[Round, list[Any], float]]:
        """Yield each round with its rows, and the seconds of its first question, which could share nothing."""
        held: dict[str, list[dict[str, Any]]] = {}
        rounds, characters = rounds if self._local else singly(rounds), 0
        with (
            progress(what=what, unit="question", total=total, smoothing=0.05) as bar,
            in_order(self._remembered, rounds, self._model.concurrency) as done,
        ):
            for one, piece in done:
                labels = one.labels | ({"remedy": self.label(one.remedy)} if "remedy" in one.labels else {})
                rows = [{**labels, "trial": one.trial, **row} for row in piece["answers"]]
                held.setdefault(one.table, []).extend(rows)
                self.failures += [row["error"] for row in rows if row["error"]]
                self.asked, characters = self.asked + len(rows), characters + sum(len(row["prompt"]) for row in rows)
                if characters > _HELD:
                    self._write(held)
                    held, characters = {}, 0
                bar.update(len(rows))
                yield one, rows, piece["seconds"]
        self._write(held)

    def _remembered(self, one: Round) -> tuple[Round, dict[str, Any]]:
        """A search that is run again with fewer failures may choose other settings, so they are part of the name."""
        name = one.name if one.remedy == PLAIN else f"{one.name}-{digest(settings_of(one.remedy, one.settings))}"
        return one, self._pieces.remember(name, partial(self._ask, one), lambda own: not own["answers"][0]["error"])

    def _ask(self, one: Round) -> dict[str, Any]:
        asking = Asking(self._model, one.task, one.settings, self._mask)
        found = (
            asking.plainly(one.questions) if one.remedy == PLAIN else REMEDIES[one.remedy].ask(asking, one.questions)
        )
        pairs = zip(one.questions, found, strict=True)
        rows = [answer_row(self._model, one.task, question, *asked) for question, asked in pairs]
        return {"answers": rows, "seconds": found[0].answer.seconds}

    def _write(self, held: dict[str, list[dict[str, Any]]]) -> None:
        scores = dict.fromkeys(("correct", "correct_strict"), bool if self._local else "boolean")  # none if it failed
        self._append({table: pd.DataFrame(rows).astype(scores) for table, rows in held.items()})


def _example(one: Round, reply: str) -> dict[str, Any]:
    """A round's first question, as `lim.remedy` takes it."""
    question, task = one.questions[0], one.task
    documents = [
        {"title": item.heading, "text": item.text}
        if isinstance(item, Passage) and item.heading
        else getattr(item, "text", item)
        for item in question.items
    ]
    scores = task.ranker(question) if task.ranker and one.remedy == "reorder" else None
    example = {"task": task.name, "template": task.template and str(task.template.path), "question": question.query}
    return example | {"documents": documents, "scores": scores, "reply": reply}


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
