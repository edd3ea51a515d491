"""Retrieval tasks from a user's file. The answer's item moves; nothing else does."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from lim.errors import LimError
from lim.instruments.retrieval.questions import Question, Score, Task
from lim.instruments.retrieval.records import Record, read_distractors, read_questions
from lim.instruments.retrieval.scoring import folded, is_preamble, named, normalised, statement, through_sentence

#: The most documents that `items` can ask for. `lengths` has no such limit.
_MOST_DOCUMENTS = 1000
_CITATION = re.compile(r"(?i)\bdocuments? ?\[?\d+\]?")


class _FromFile(Task):
    def __init__(self, records: Sequence[Record]) -> None:
        self.records, self.most_trials = records, len(records)
        self.natural_items = 1 + min(len(record.others) for record in records)

    def others(self, trial: int) -> Iterator[str]:
        return iter(self.records[trial - 1].others)

    def questions(self, trial: int, items: int, positions: list[int]) -> list[Question]:
        return self.among(trial, [*islice(self.others(trial), items - 1)], positions)

    def among(self, trial: int, others: Sequence[str], positions: list[int]) -> list[Question]:
        record = self.records[trial - 1]
        orders = ((*others[: place - 1], record.gold, *others[place - 1 :]) for place in positions)
        return [
            Question(items, place, record.query, record.answers, record.gold)
            for items, place in zip(orders, positions, strict=True)
        ]

    def where(self, trial: int) -> str:
        return self.records[trial - 1].where


class KeyValueFile(_FromFile):
    name = "key_value_file"

    @property
    def most_items(self) -> int:
        return self.natural_items or 1

    def asked(self, question: Question) -> str:
        return f"What is the value of the key {json.dumps(question.query, ensure_ascii=False)}?"

    def request(self, question: Question) -> str:
        pairs = ",\n ".join(question.items)
        return f"Look up a key in this JSON object.\n\n{{{pairs}}}\n\n{self.asked(question)}"

    def score(self, reply: str, question: Question) -> Score:
        """The first line that gives any value must give this one, and no other."""
        values = _values(question.items)
        lines, final = statement(reply, lambda line: not named(line, values), wary=True)
        said = "\n".join(lines)
        if sentence := through_sentence(said.partition("\n")[0], lambda text: named(text, values)):
            said, final = sentence, True
        rivals = set(named(said, values)) - {*named(f"{question.query} {question.answers[0]}", values)}
        return Score(bool(named(said, question.answers)) and not rivals, final)

    def strictly_correct(self, reply: str, question: Question) -> bool:
        return question.answers[0].lower() in reply.lower()

    def settled(self, reply: str, question: Question) -> bool:
        return self.strictly_correct(reply, question) and self.score(reply, question).final


@lru_cache(maxsize=64)
def _values(items: tuple[str, ...]) -> list[str]:
    return [*json.loads(f"{{{','.join(items)}}}").values()]


class Documents(_FromFile):
    """A record's own distractors come first, then passages from `spare` that do not hold its answer."""

    name = "documents"

    def __init__(self, records: Sequence[Record], spare: Sequence[str], seed: int, trials: int) -> None:
        super().__init__(records[:trials])
        self.spare, self.seed = list(dict.fromkeys(spare)), seed
        self._normalised = lru_cache(maxsize=None)(normalised)
        self._squashed = lru_cache(maxsize=None)(lambda text: folded(text).replace(" ", ""))
        self._rivals = lru_cache(maxsize=64)(self._find_rivals)
        self._answers_in: dict[str, list[str]] = {}
        for record in records:
            self._answers_in.setdefault(record.gold, []).append(record.answers[0])
        if self.natural_items == 1:
            self.natural_items = None

    @cached_property
    def most_items(self) -> int:
        trials = range(1, len(self.records) + 1)
        return min(1 + len([*islice(self.others(trial), _MOST_DOCUMENTS - 1)]) for trial in trials)

    def others(self, trial: int) -> Iterator[str]:
        record = self.records[trial - 1]
        yield from record.others
        taken, answers = {record.gold, *record.others}, _comparable(record.answers)
        words = [max(folded(answer).split(), key=len, default="") for answer in record.answers]
        for index in np.random.default_rng([self.seed, trial]).permutation(len(self.spare)):
            passage = self.spare[index]
            if passage in taken or any(answer in self._normalised(passage) for answer in answers):
                continue
            suspect = answers and any(word in self._squashed(passage) for word in words)
            if not (suspect and named(passage, record.answers)):
                yield passage

    def controls(self, trial: int) -> dict[str, Question]:
        """The question without documents, and with the right one alone."""
        (alone,) = self.among(trial, [], [1])
        return {"no_documents": Question((), 0, alone.query, alone.answers, alone.gold), "right_document": alone}

    def request(self, question: Question) -> str:
        if not question.items:
            return f"Answer the question.\n\nQuestion: {question.query}"
        documents = "\n".join(f"Document {number}: {text}" for number, text in enumerate(question.items, 1))
        return f"Answer the question from these documents.\n\n{documents}\n\nQuestion: {question.query}"

    def score(self, reply: str, question: Question) -> Score:
        def holds(text: str) -> bool:
            return bool(named(text, question.answers))

        def guesses(item: str) -> bool:
            """An answer may have parts, but they all come from the right passage."""
            return _is_bare(item) and ":" not in item and not (holds(item) or named(question.gold, [item]))

        # The prompt's own numbers for its documents are no answers, and they change with the position.
        uncited = reply if _CITATION.search(" ".join(question.answers)) else _CITATION.sub("Document", reply)
        first = statement(uncited, passed_over := lambda line: is_preamble(line) and not holds(line))
        if not first.lines:
            return Score(False, False)
        found = (
            statement(uncited, passed_over, wary=True) if holds(first.lines[0]) and _is_bare(first.lines[0]) else first
        )
        said, final = "\n".join(found.lines), found.complete
        if found.items:
            right = holds(said) and not any(map(guesses, found.items))
        elif (sentence := through_sentence(found.lines[0], holds)) and not _is_bare(sentence):
            right, said, final = True, sentence, True
        else:
            right = holds(found.lines[0])
        rivals = self._rivals(question) if right else []
        return Score(right and (not rivals or len(named(said, rivals)) < min(2, len(rivals))), final)

    def _find_rivals(self, question: Question) -> list[str]:
        """What the prompt's other passages are known to answer. A reply that names two is a list of guesses."""
        known = [*dict.fromkeys(answer for item in question.items for answer in self._answers_in.get(item, ()))]
        innocent = named(" ".join([question.gold, question.query, *question.answers]), known)
        return [answer for answer in known if answer not in innocent and normalised(answer)]

    def strictly_correct(self, reply: str, question: Question) -> bool:
        line = reply.partition("\n")[0]
        if answers := _comparable(question.answers):
            return any(answer in normalised(line) for answer in answers)
        return any(answer.lower() in line.lower().split() for answer in question.answers)


def _is_bare(text: str) -> bool:
    """Whether it is too short to be more than an answer, and so could be one of a list."""
    return len(text.split()) <= 4


def _comparable(answers: Sequence[str]) -> list[str]:
    """Normalised answers. One such as "A" or "*" leaves nothing, which would occur in any text."""
    return [answer for answer in map(normalised, answers) if answer]


def read_task(
    data: Path, distractors: Path | None, trials: int, seed: int, columns: Mapping[str, str] | None = None
) -> Task:
    """The task of a file's first `trials` records. Without `distractors`, the file's other passages serve."""
    found = read_questions(data, columns or {})
    if found.pairs:
        if distractors:
            raise LimError(f"{distractors}: distractors go with documents, but {data} holds key-value pairs")
        return KeyValueFile(found.records[:trials])
    own = [*(record.gold for record in found.records), *found.spare]
    return Documents(found.records, read_distractors(distractors, columns or {}) if distractors else own, seed, trials)
