"""A pretrained model's greedy replies to the memory tasks, as events."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, product

import pandas as pd

from lim.backends.base import Backend, Outline
from lim.backends.prompts import Manner, Prompt
from lim.backends.threads import in_order
from lim.config.audit import RecallSettings
from lim.errors import LimError, ServerError
from lim.instruments.base import FAILED, Given, Work
from lim.instruments.prompted_recall.trials import SEGMENTS, MemoryTrial, memory_trial, parse_reply
from lim.progress import progress

NEEDS = ("replies",)
_BATCH = 16
_EVENT_COLUMNS = ("subject", "list", "trial_type", "position", "item", "task", "segment", "cue", "asked")


def prepare(outline: Outline, settings: RecallSettings, _given: Given) -> None:
    """Refuse prompts that the model cannot take."""
    for number, task in enumerate(settings.tasks):
        asked = [memory_trial(outline.tokenizer, task, n, settings).prompt for n in range(1, settings.trials + 1)]
        if not number:
            outline.calibrate(asked[0])
            outline.check_prompt(asked[0], task)
        longest = max(map(outline.size, asked)) + max(prompt.room for prompt in asked) if outline.context else 0
        if outline.context and longest > outline.context:
            raise LimError(
                f"{task}: a prompt of {longest:,} tokens with its reply is longer than the context of "
                f"{outline.name}, which is {outline.context:,} tokens; choose a shorter list or fewer shots"
            )


def prompts(outline: Outline, settings: RecallSettings, _prepared: None) -> Iterator[Prompt]:
    for task, number in product(settings.tasks, range(1, settings.trials + 1)):
        yield memory_trial(outline.tokenizer, task, number, settings).prompt


def run(model: Backend, _prepared: None, work: Work) -> None:
    """`events.parquet`, and `replies.parquet` with each prompt and raw reply. A failed request has no events."""
    settings, outline, events, replies = work.settings, model.outline, [], []
    # A local model reads a batch at once, and a server's replies are each saved on their own.
    size, begun = _BATCH if "internals" in outline.offers else 1, outline.begins_replies(Manner.of(settings))

    def ask(batch: tuple[str, int]) -> list[tuple[str, int, MemoryTrial, str | None]]:
        task, first = batch
        numbers = range(first, min(first + size, settings.trials + 1))
        trials = [memory_trial(outline.tokenizer, task, number, settings) for number in numbers]
        piece = work.pieces.remember(
            f"{task}-{first}", partial(_ask, model, trials), lambda got: None not in got["replies"]
        )
        return [(task, *found) for found in zip(numbers, trials, piece["replies"], strict=True)]

    batches = list(product(settings.tasks, range(1, settings.trials + 1, size)))
    with in_order(ask, batches, model.concurrency) as answered:
        for task, number, trial, text in chain.from_iterable(
            progress(answered, what="recall", unit="batch", total=len(batches))
        ):
            said, about = parse_reply(text or "", trial.words)[0], (task, SEGMENTS[task], trial.cue)
            if not begun and said[: len(given := trial.prompt.opening.split())] == given:
                said = said[len(given) :]
            row = {"task": task, "list": number, "reply": text or "", "cut": len(said) > len(trial.asked)}
            replies.append(row | {"failed": text is None, "prompt": outline.as_sent(trial.prompt)})
            for kind, words in (("study", trial.words), ("recall", said[: len(trial.asked)])) * (text is not None):
                events += [
                    (settings.seed, number, kind, place, word, *about, kind == "study" and place in trial.asked)
                    for place, word in enumerate(words, 1)
                ]
    if not events:
        raise ServerError(f"{outline.name}: every request failed")
    table = pd.DataFrame(events, columns=_EVENT_COLUMNS).assign(decoding="greedy")
    table.to_parquet(work.out / "events.parquet", index=False)
    pd.DataFrame(replies).to_parquet(work.out / "replies.parquet", index=False)
    if failed := [row["failed"] for row in replies].count(True):
        work.facts[FAILED] = failed


def _ask(model: Backend, trials: list[MemoryTrial]) -> dict[str, list[str | None]]:
    return {"replies": list(model.replies_to([trial.prompt for trial in trials]))}
