"""What a remedy is given, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lim.backends.base import Answer, Prompt
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.questions import Question, Task
from lim.instruments.sinks.mask import Mask


class Asked(NamedTuple):
    prompt: Prompt
    answer: Answer

    def after(self, seconds: float) -> "Asked":
        """With the time of the work that led up to it."""
        return Asked(self.prompt, replace(self.answer, seconds=self.answer.seconds + seconds))


@dataclass(frozen=True)
class Asking:
    #: A back end, with whatever the remedy needs of one.
    model: Any
    task: Task
    settings: RetrievalSettings
    mask: Mask | None = None
    #: Whether the right answers are known, so that a reply can stop once its score is settled.
    scored: bool = True

    def prompt(self, question: Question) -> Prompt:
        prompt = self.task.prompt(question, self.settings.max_new_tokens)
        return prompt if self.scored else replace(prompt, settled=lambda _: False)

    def plainly(
        self, questions: Sequence[Question], prompt: Callable[[Question], Prompt] | None = None, **reading: Any
    ) -> list[Asked]:
        prompts = [(prompt or self.prompt)(question) for question in questions]
        answers = self.model.answers_to(prompts, [question.answers[0] for question in questions], **reading)
        return [Asked(*pair) for pair in zip(prompts, answers, strict=True)]
