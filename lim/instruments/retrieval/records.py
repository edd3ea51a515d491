"""A user's questions and passages: a table, JSON Lines with the same columns, or a format of Liu et al. (2023)."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from lim.config.audit import COLUMNS
from lim.errors import LimError
from lim.formats.json_lines import is_json, read_passages, read_records
from lim.formats.sheets import column_name, read_sheet
from lim.instruments.retrieval.scoring import as_spelt, named

_TABLES = {".csv", ".tsv", ".xlsx", ".parquet"}
Row = tuple[str, dict[str, Any]]


class Passage(str):
    """As lim's own prompt shows it, on one line. A user's template gets its `title` and its `text`."""

    heading: str
    text: str

    def __new__(cls, text: str, title: str = "") -> Self:
        heading, line = " ".join(title.split()), " ".join(text.split())
        passage = super().__new__(cls, f"({heading}) {line}" if heading else line)
        passage.heading, passage.text = heading, text
        return passage


@dataclass(frozen=True)
class Record:
    #: The file and line.
    where: str
    query: str
    answers: tuple[str, ...]
    gold: str
    others: tuple[str, ...] = ()


@dataclass(frozen=True)
class Contents:
    records: list[Record]
    #: Whether the records are key-value pairs.
    pairs: bool = False
    #: Passages in rows without a question.
    spare: tuple[str, ...] = ()


def read_questions(path: Path, columns: Mapping[str, str]) -> Contents:
    names = {role: column_name(columns.get(role, role)) for role in COLUMNS}
    needed = [name for role, name in names.items() if role != "title" or role in columns]
    rows = read_records(path) if is_json(path) else _table_rows(path, needed)
    where, first = rows[0]
    if not columns and "ordered_kv_records" in first:
        return Contents([_pairs(*row) for row in rows], pairs=True)
    if not columns and "ctxs" in first:
        return Contents([_documents(*row) for row in rows])
    rows = [(where, {column_name(key): value for key, value in row.items()}) for where, row in rows]
    if missing := [name for name in needed if not any(name in row for _, row in rows)]:
        liu = "" if columns else "neither 'ordered_kv_records' (key-value pairs) nor 'ctxs' (documents), and "
        raise LimError(f"{where}: has {liu}no '{missing[0]}'; --columns names the question, answer and passage")
    records, spare = [], []
    for where, row in rows:
        question, answer, text, title = (row.get(names[role]) for role in COLUMNS)
        if _is_empty(question) and _is_empty(answer):
            spare += [] if _is_empty(text) else [_passage(where, text, title)]
        else:
            gold = _passage(where, text, title, names["passage"])
            answers = _answers(where, names["answer"], answer, gold)
            records.append(Record(where, _text(where, names["question"], question), answers, gold))
    if not records:
        raise LimError(f"{path}: holds no question")
    if lacking := [record.where for record in records if not named(record.gold, record.answers)]:
        cause = f"the passage does not hold the answer, in {len(lacking)} of {len(records)} rows"
        warnings.warn(f"{lacking[0]}: {cause}; a reply counts only if it has the answer's words", stacklevel=1)
    return Contents(records, spare=tuple(spare))


def read_distractors(path: Path, columns: Mapping[str, str]) -> list[str]:
    text, title = (column_name(columns.get(role, role)) for role in ("passage", "title"))
    if _TABLES & {suffix.lower() for suffix in path.suffixes}:
        rows: list[Any] = [
            row for row in _table_rows(path, [text], ["text"]) if not all(map(_is_empty, row[1].values()))
        ]
    else:
        rows = read_passages(path)
    for where, row in rows:
        if not isinstance(row, dict):
            raise LimError(f"{where}: a passage must be an object with 'text'")
    rows = [(where, {column_name(key): value for key, value in row.items()}) for where, row in rows]
    return [_passage(where, row.get(text, row.get("text")), row.get(title, row.get("title"))) for where, row in rows]


def read_scores(path: Path) -> dict[str, dict[str, float]]:
    """By question, each passage's score. Both have single spaces between their words."""
    scores: dict[str, dict[str, float]] = {}
    for where, given in read_records(path) if is_json(path) else _table_rows(path, ["question", "passage", "score"]):
        row = {column_name(key): value for key, value in given.items()}
        if not all(map(_is_empty, row.values())):
            question, passage, text = (
                " ".join(_text(where, n, row.get(n)).split()) for n in ("question", "passage", "score")
            )
            if not np.isfinite(score := pd.to_numeric(text.replace(",", "."), errors="coerce")):
                raise LimError(f"{where}: 'score' must be a number, not {text[:40]!r}")
            scores.setdefault(question, {})[passage] = float(score)
    return scores


def _table_rows(path: Path, *layouts: list[str]) -> list[Row]:
    table = read_sheet(path, *layouts)
    names = [column_name(name) for name in table.columns]
    if twice := [name for layout in layouts for name in layout if names.count(name) > 1]:
        raise LimError(f"{path}: has two columns named {twice[0]}")
    if table.empty:
        raise LimError(f"{path}: has no row under its header")
    return [(f"{path}, row {row[0]}", dict(zip(names, row[1:], strict=True))) for row in table.itertuples()]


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
    passages = record.get("ctxs")
    if not isinstance(passages, list):
        raise LimError(f"{where}: 'ctxs' must be a list of passages")
    if not all(isinstance(passage, dict) for passage in passages):
        raise LimError(f"{where}: a passage must be an object with 'text'")
    shown = [_passage(where, passage.get("text"), passage.get("title")) for passage in passages]
    golds = [index for index, passage in enumerate(passages) if str(passage.get("isgold")).lower() in ("true", "1")]
    if len(golds) != 1:
        raise LimError(f"{where}: exactly one passage must have 'isgold' true, not {len(golds)}")
    gold = shown.pop(golds[0])
    answers = _answers(where, "answers", record.get("answers"), gold)
    return Record(where, _text(where, "question", record.get("question")), answers, gold, tuple(shown))


def _answers(where: str, name: str, value: Any, gold: str) -> tuple[str, ...]:
    listed = list(value) if isinstance(value, list | np.ndarray) and len(value) else [value]
    return tuple(as_spelt(_text(where, name, answer), gold) for answer in listed)


def _passage(where: str, text: Any, title: Any, name: str = "text") -> Passage:
    return Passage(_text(where, name, text), "" if _is_empty(title) else str(title))


def _is_empty(value: Any) -> bool:
    return not len(value) if isinstance(value, list | np.ndarray) else pd.isna(value) or not str(value).strip()


def _text(where: str, name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | np.number) or _is_empty(value):
        raise LimError(f"{where}: '{name}' is missing, empty or not text")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
