"""Retrieval tasks from a file in either format of Liu et al. (2023). The answer's item moves; nothing else does."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lim.errors import LimError
from lim.formats.json_lines import read_passages, read_records
from lim.instruments.retrieval.questions import Question, Task, normalised


@dataclass(frozen=True)
class Record:
    #: The file and line.
    where: str
    query: str
    answers: tuple[str, ...]
    gold: str
    others: tuple[str, ...]


class _FromFile(Task):
    def __init__(self, records: Sequence[Record]) -> None:
        self.records, self.most_trials = records, len(records)
        self.most_items = self.natural_items = 1 + min(len(record.others) for record in records)

    def others(self, trial: int, count: int) -> Sequence[str]:
        return self.records[trial - 1].others[:count]

    def questions(self, trial: int, items: int, positions: list[int]) -> list[Question]:
        record, others = self.records[trial - 1], self.others(trial, items - 1)
        orders = ((*others[: place - 1], record.gold, *others[place - 1 :]) for place in positions)
        return [Question(*placed, record.query, record.answers) for placed in zip(orders, positions, strict=True)]

    def where(self, trial: int) -> str:
        return self.records[trial - 1].where


class KeyValueFile(_FromFile):
    name = "key_value_file"

    def request(self, question: Question) -> str:
        pairs, key = ",\n ".join(question.items), json.dumps(question.query, ensure_ascii=False)
        return f"Look up a key in this JSON object.\n\n{{{pairs}}}\n\nWhat is the value of the key {key}?"

    def correct(self, reply: str, question: Question) -> bool:
        return question.answers[0].lower() in reply.lower()


class Documents(_FromFile):
    """A record's own distractors come first, then passages from `spare` that do not hold its answer."""

    name = "documents"

    def __init__(self, records: Sequence[Record], spare: Sequence[str], seed: int, trials: int) -> None:
        super().__init__(records[:trials])
        self.spare, self.seed = list(dict.fromkeys(spare)), seed
        self._normalised = lru_cache(maxsize=None)(normalised)
        if self.natural_items == 1:
            self.natural_items = None
        self.most_items = min(1 + len([*islice(self._others(t), 999)]) for t in range(1, len(self.records) + 1))

    def others(self, trial: int, count: int) -> Sequence[str]:
        return [*islice(self._others(trial), count)]

    def _others(self, trial: int) -> Iterator[str]:
        record = self.records[trial - 1]
        yield from record.others
        taken, answers = {record.gold, *record.others}, _comparable(record.answers)
        for index in np.random.default_rng([self.seed, trial]).permutation(len(self.spare)):
            passage = self.spare[index]
            if passage not in taken and not any(answer in self._normalised(passage) for answer in answers):
                yield passage

    def request(self, question: Question) -> str:
        documents = "\n".join(f"Document {number}: {text}" for number, text in enumerate(question.items, 1))
        return f"Answer the question from these documents.\n\n{documents}\n\nQuestion: {question.query}"

    def correct(self, reply: str, question: Question) -> bool:
        line = reply.partition("\n")[0]
        if answers := _comparable(question.answers):
            return any(answer in normalised(line) for answer in answers)
        return any(answer.lower() in line.lower().split() for answer in question.answers)

    def settled(self, reply: str, question: Question) -> bool:
        return "\n" in reply or self.correct(reply, question)


def _comparable(answers: Sequence[str]) -> list[str]:
    """Normalised answers. One such as "A" or "*" leaves nothing, which would occur in any text."""
    return [answer for answer in map(normalised, answers) if answer]


def read_task(data: Path, distractors: Path | None, trials: int, seed: int) -> Task:
    """The task of a file's first `trials` records. Without `distractors`, other records' gold passages serve."""
    found = read_records(data)
    where, first = found[0]
    if "ordered_kv_records" in first:
        if distractors:
            raise LimError(f"{distractors}: distractors go with documents, but {data} holds key-value pairs")
        return KeyValueFile([_pairs(*record) for record in found[:trials]])
    if "ctxs" not in first:
        raise LimError(f"{where}: has neither 'ordered_kv_records' (key-value pairs) nor 'ctxs' (documents)")
    records = [_documents(*record) for record in found]
    spare = [passage_text(*p) for p in read_passages(distractors)] if distractors else [r.gold for r in records]
    return Documents(records, spare, seed, trials)


def passage_text(where: str, passage: Any) -> str:
    if not isinstance(passage, dict):
        raise LimError(f"{where}: a passage must be an object with 'text'")
    text = " ".join(_text(where, "text", passage.get("text")).split())
    return f"({' '.join(str(passage['title']).split())}) {text}" if passage.get("title") else text


def _pairs(where: str, record: dict[str, Any]) -> Record:
    key, value = (_text(where, name, record.get(name)) for name in ("key", "value"))
    listed = record.get("ordered_kv_records")
    if not isinstance(listed, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in listed):
        raise LimError(f"{where}: 'ordered_kv_records' must be a list of [key, value] pairs")
    pairs = [[_text(where, "ordered_kv_records", part) for part in pair] for pair in listed]
    if [pair for pair in pairs if pair[0] == key] != [[key, value]]:
        raise LimError(f"{where}: the key {key[:40]!r} must be among the pairs once, with the record's value")
    shown = [": ".join(json.dumps(part, ensure_ascii=False) for part in pair) for pair in pairs]
    gold = shown.pop(pairs.index([key, value]))
    return Record(where, key, (value,), gold, tuple(shown))


def _documents(where: str, record: dict[str, Any]) -> Record:
    answers, passages = record.get("answers"), record.get("ctxs")
    answers = tuple(
        _text(where, "answers", a) for a in (answers if isinstance(answers, list) and answers else [answers])
    )
    if not isinstance(passages, list):
        raise LimError(f"{where}: 'ctxs' must be a list of passages")
    shown = [passage_text(where, passage) for passage in passages]
    golds = [index for index, passage in enumerate(passages) if str(passage.get("isgold")).lower() in ("true", "1")]
    if len(golds) != 1:
        raise LimError(f"{where}: exactly one passage must have 'isgold' true, not {len(golds)}")
    gold = shown.pop(golds[0])
    return Record(where, _text(where, "question", record.get("question")), answers, gold, tuple(shown))


def _text(where: str, name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or not str(value).strip():
        raise LimError(f"{where}: '{name}' is missing, empty or not text")
    return str(value).strip()
