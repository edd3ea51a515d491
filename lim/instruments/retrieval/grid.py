"""The grid of a retrieval run: each task at each size, checked against the model's context before any work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from statistics import median_high

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.instruments.retrieval.datasets import Documents
from lim.instruments.retrieval.questions import Question, Task, spread

DEFAULT_LENGTH = 1024
#: In a longer prompt only one question of each trial is counted, and `_SLACK` tokens stand for the others' excess.
_COUNTED, _SLACK = 8192, 16
#: So many passages that do not fit are passed over, in search of ones that fill a prompt.
_PASSED_OVER = 50
#: Prompts that reach less than this share of a length are not named by it.
_FILLED = 0.8


@dataclass(frozen=True)
class Cell:
    task: Task
    #: No prompt with its answer has more tokens.
    context_length: int
    items: int
    positions: list[int]
    trials: int
    #: Each trial's distractors, where their number varies. `items` is then the median, and `positions` on its scale.
    fillings: tuple[tuple[str, ...], ...] = ()

    def questions(self, trial: int) -> list[Question]:
        if not (self.fillings and isinstance(self.task, Documents)):
            return self.task.questions(trial, self.items, self.positions)
        others = self.fillings[trial - 1]
        places = [1 + round((position - 1) * len(others) / (self.items - 1)) for position in self.positions]
        questions = self.task.among(trial, others, places)
        return [replace(one, position=position) for one, position in zip(questions, self.positions, strict=True)]


def retrieval_grid(tasks: Sequence[Task], settings: RetrievalSettings, outline: Outline) -> list[Cell]:
    """Without lengths or items: a file's own size, or else what fits and its halvings."""
    longest, lengths = min(DEFAULT_LENGTH, outline.context or DEFAULT_LENGTH), _lengths(settings, outline)
    cells: dict[tuple[str, int], Cell] = {}
    for task in tasks:
        sizer = _Filler(task, settings, outline) if isinstance(task, Documents) else _Sizer(task, settings, outline)
        if lengths:
            found = [sizer.by_length(length) for length in lengths]
        elif counts := settings.items or (task.natural_items and (task.natural_items,)):
            found = [sizer.by_items(count) for count in sorted(counts)]
        else:
            found = [sizer.by_length(longest)]
            for length in (longest >> times for times in range(1, settings.halvings + 1)):
                if length * found[-1].items >= 6 * longest * task.items_a_position:  # fewer items show no shape
                    found.insert(0, sizer.by_length(length))
        prompts = (task.prompt(found[-1].questions(trial)[0]) for trial in sizer.trials[:20])
        outline.check_prompt(max(prompts, key=lambda prompt: len(prompt.request)), task.where(1))
        for cell in found:
            cells.setdefault((task.name, cell.context_length), cell)
    return list(cells.values())


def _lengths(settings: RetrievalSettings, outline: Outline) -> list[int]:
    if settings.up_to == "context" and not outline.context:
        raise LimError(f"up_to: the context of {outline.name} is not known; give a number of tokens")
    lengths = settings.stated_lengths(outline.context or 0)
    if lengths and outline.context and lengths[-1] > outline.context:
        raise LimError(f"lengths: a prompt of {lengths[-1]:,} tokens is longer than {_context(outline)}")
    return lengths


def _context(outline: Outline) -> str:
    return f"the context of {outline.name}, which is {outline.context:,} tokens"


class _Sizer:
    def __init__(self, task: Task, settings: RetrievalSettings, outline: Outline) -> None:
        self.task, self.settings, self.outline = task, settings, outline
        self.trials, self.fewest = range(1, min(settings.trials, task.most_trials) + 1), 2 * task.items_a_position
        items = 3 if isinstance(task, Documents) else min(max(40, self.fewest), task.most_items)
        if len((sample := task.questions(1, items, [1])[0]).items) < 2:
            raise self._alone(1)
        outline.calibrate(task.prompt(sample))

    def by_items(self, items: int) -> Cell:
        if not self.fewest <= items <= self.task.most_items:
            bound = f"needs {self.fewest}" if items < self.fewest else f"has enough for {self.task.most_items}"
            raise self._alone(1) if items < 2 else LimError(f"items: {self.task.name} {bound} in a prompt, not {items}")
        longest = 0
        for trial in self.trials:
            longest = max(longest, self._tokens(trial, items))
            if self.outline.context and longest > self.outline.context:
                cause = f"a prompt of {longest:,} tokens with its answer is longer than {_context(self.outline)}"
                raise LimError(f"{self.task.where(trial)}: {cause}; choose fewer --items, or --lengths")
        return Cell(self.task, longest, items, self._positions(items), len(self.trials))

    def by_length(self, length: int) -> Cell:
        """As many items as fit in every trial, so that a position means the same in all."""
        name, length = length, self._with_room(length)
        items = min(max(16, self.fewest), self.task.most_items)
        for _ in range(3):  # tokens grow almost in proportion to items
            items = max(self.fewest, min(items * length // self._tokens(1, items) + 1, self.task.most_items))
        unchecked = list(self.trials)
        while unchecked:
            trial = unchecked.pop(0)
            if (tokens := self._tokens(trial, items)) > length:
                if items == self.fewest:
                    raise self._too_long(trial, tokens, length)
                spare = length // 200 if length > _COUNTED else 0  # so that long prompts are seldom counted again
                items = max(self.fewest, items * (length - spare) // tokens)
                unchecked = [trial, *(other for other in self.trials if other != trial)]
        if items == self.task.most_items:  # the task ran out first, and the name must not promise more
            return self.by_items(items)
        return Cell(self.task, name, items, self._positions(items), len(self.trials))

    def _with_room(self, length: int) -> int:
        """A chat model words its answer, and may think first, so at the end of its context it is left room for that."""
        if not (self.task.chat and (context := self.outline.context)):
            return length
        return min(
            length, context - min(self.settings.max_new_tokens + (self.settings.thinking_tokens or 0), context // 2)
        )

    def _positions(self, items: int) -> list[int]:
        room = items // self.task.items_a_position
        return spread(items, min(self.settings.positions, self.task.most_positions, room))

    def _tokens(self, trial: int, items: int) -> int:
        return self._most_tokens(self.task.questions(trial, items, self._positions(items)))

    def _most_tokens(self, questions: Sequence[Question]) -> int:
        sizes = (self.outline.size(self.task.prompt(one), one.answers[0]) for one in questions)
        return first + _SLACK if (first := next(sizes)) > _COUNTED else max([first, *sizes])

    def _alone(self, trial: int) -> LimError:
        return LimError(
            f"{self.task.where(trial)}: there is nothing to put beside the answer; add items or distractors"
        )

    def _too_long(self, trial: int, tokens: int, length: int) -> LimError:
        cause = f"the shortest prompt has {tokens:,} tokens with its answer, more than {length:,}"
        model = f" ({self.outline.name} takes {self.outline.context:,})" if self.outline.context else ""
        return LimError(f"{self.task.where(trial)}: {cause}{model}")


class _Filler(_Sizer):
    """Passages differ in length, so each trial takes as many as fill its prompt."""

    task: Documents

    def __init__(self, task: Documents, settings: RetrievalSettings, outline: Outline) -> None:
        super().__init__(task, settings, outline)
        self._count = cache(outline.count)

    def by_length(self, length: int) -> Cell:
        fillings, sizes = zip(*(self._filled(trial, self._with_room(length)) for trial in self.trials), strict=True)
        items, name = 1 + median_high(map(len, fillings)), length if max(sizes) >= _FILLED * length else max(sizes)
        return Cell(self.task, name, items, self._positions(items), len(self.trials), fillings)

    def _filled(self, trial: int, length: int) -> tuple[tuple[str, ...], int]:
        if (shortest := min(islice(self.task.others(trial), _PASSED_OVER), key=len, default=None)) is None:
            raise self._alone(trial)
        if (least := self._size(trial, [shortest])) > length:
            raise self._too_long(trial, least, length)
        alone = self._size(trial, [])
        around = least - alone - self._count(shortest)  # what the prompt puts around each passage
        chosen, left, passed = list[str](), float(length - alone), 0
        for passage in self.task.others(trial):
            if (cost := self._count(passage) + around) <= left:
                chosen.append(passage)
                left -= cost
            elif (passed := passed + 1) == _PASSED_OVER:
                break
        while len(chosen) > 1 and (size := self._size(trial, chosen)) > length:
            excess = float(size - length)
            while excess > 0 and len(chosen) > 1:
                excess -= self._count(chosen.pop()) + around
        if len(chosen) < 2 and (not chosen or (size := self._size(trial, chosen)) > length):
            return (shortest,), least
        return tuple(chosen), size

    def _size(self, trial: int, others: Sequence[str]) -> int:
        return self._most_tokens(self.task.among(trial, others, spread(len(others) + 1, self.settings.positions)))
