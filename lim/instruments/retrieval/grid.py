"""The grid of a retrieval run: each task at each size, checked against the model's context before any work."""

from collections.abc import Sequence
from dataclasses import dataclass

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.instruments.retrieval.questions import Question, Task, spread

DEFAULT_LENGTH = 1024


@dataclass(frozen=True)
class Cell:
    task: Task
    #: No prompt with its answer has more tokens.
    context_length: int
    items: int
    positions: list[int]
    trials: int

    def questions(self, trial: int) -> list[Question]:
        return self.task.questions(trial, self.items, self.positions)


def retrieval_grid(tasks: Sequence[Task], settings: RetrievalSettings, outline: Outline) -> list[Cell]:
    """Without lengths or items: a file's own size, or else what fits and its halvings."""
    longest = min(DEFAULT_LENGTH, outline.context or DEFAULT_LENGTH)
    for length in settings.lengths or ():
        if outline.context and length > outline.context:
            raise LimError(f"lengths: a prompt of {length:,} tokens is longer than {_context(outline)}")
    cells: dict[tuple[str, int], Cell] = {}
    for task in tasks:
        if task.most_items < 2:
            raise LimError(f"{task.where(1)}: there is nothing to put beside the answer; add items or distractors")
        sizer = _Sizer(task, settings, outline)
        if settings.lengths:
            found = [sizer.by_length(length) for length in sorted(settings.lengths)]
        elif counts := settings.items or (task.natural_items and (task.natural_items,)):
            found = [sizer.by_items(count) for count in sorted(counts)]
        else:
            found = [sizer.by_length(longest)]
            for length in (longest >> times for times in range(1, settings.halvings + 1)):
                if length * found[-1].items >= 6 * longest:  # fewer items than this show no shape
                    found.insert(0, sizer.by_length(length))
        outline.check_tokens(task.encode(outline.tokenizer, found[-1].questions(1)[0])[0], task.where(1))
        for cell in found:
            cells.setdefault((task.name, cell.context_length), cell)
    return list(cells.values())


def _context(outline: Outline) -> str:
    return f"the context of {outline.name}, which is {outline.context:,} tokens"


class _Sizer:
    def __init__(self, task: Task, settings: RetrievalSettings, outline: Outline) -> None:
        self.task, self.settings, self.outline = task, settings, outline
        self.trials = range(1, min(settings.trials, task.most_trials) + 1)

    def by_items(self, items: int) -> Cell:
        if items > self.task.most_items:
            raise LimError(f"items: {self.task.name} has enough for {self.task.most_items} in a prompt, not {items}")
        longest = 0
        for trial in self.trials:
            longest = max(longest, self._tokens(trial, items))
            if self.outline.context and longest > self.outline.context:
                cause = f"a prompt of {longest:,} tokens with its answer is longer than {_context(self.outline)}"
                raise LimError(f"{self.task.where(trial)}: {cause}; choose fewer --items, or --lengths")
        return self._cell(longest, items)

    def by_length(self, length: int) -> Cell:
        """As many items as fit in every trial, so that a position means the same in all."""
        items = min(16, self.task.most_items)
        for _ in range(3):  # tokens grow almost in proportion to items
            items = max(2, min(items * length // self._tokens(1, items) + 1, self.task.most_items))
        unchecked = list(self.trials)
        while unchecked:
            trial = unchecked.pop(0)
            if (tokens := self._tokens(trial, items)) > length:
                if items == 2:
                    cause = f"the shortest prompt has {tokens:,} tokens with its answer, more than {length:,}"
                    model = f" ({self.outline.name} takes {self.outline.context:,})" if self.outline.context else ""
                    raise LimError(f"{self.task.where(trial)}: {cause}{model}")
                items = max(2, items * length // tokens)
                unchecked = [trial, *(other for other in self.trials if other != trial)]
        if items == self.task.most_items:  # the task ran out first, and the name must not promise more
            return self.by_items(items)
        return self._cell(length, items)

    def _cell(self, length: int, items: int) -> Cell:
        return Cell(self.task, length, items, spread(items, self.settings.positions), len(self.trials))

    def _tokens(self, trial: int, items: int) -> int:
        questions = self.task.questions(trial, items, spread(items, self.settings.positions))
        return max(sum(map(len, self.task.encode(self.outline.tokenizer, question))) for question in questions)
