"""A pretrained model's greedy replies to the memory tasks, as events."""

from functools import partial

import pandas as pd

from lim.backends.base import Backend, Outline
from lim.backends.prompts import prompt_ids
from lim.config.audit import RecallSettings
from lim.errors import LimError
from lim.instruments.base import Given, Work
from lim.instruments.prompted_recall.trials import SEGMENTS, MemoryTrial, memory_trial, parse_reply
from lim.progress import progress

NEEDS = ("replies",)
_BATCH = 16
_EVENT_COLUMNS = ("subject", "list", "trial_type", "position", "item", "task", "segment", "cue", "asked")


def prepare(outline: Outline, settings: RecallSettings, _given: Given) -> None:
    """Refuse prompts that the model cannot take."""
    for task in settings.tasks if outline.context else ():
        prompts = [memory_trial(outline.tokenizer, task, n, settings).prompt for n in range(1, settings.trials + 1)]
        longest = max(len(prompt_ids(outline.tokenizer, p)) for p in prompts) + max(p.room for p in prompts)
        outline.check_tokens(prompt_ids(outline.tokenizer, prompts[0]), task)
        if outline.context and longest > outline.context:
            raise LimError(
                f"{task}: a prompt of {longest:,} tokens with its reply is longer than the context of "
                f"{outline.name}, which is {outline.context:,} tokens; choose a shorter list or fewer shots"
            )


def run(model: Backend, _prepared: None, work: Work) -> None:
    """`events.parquet`, and `replies.parquet` with each trial's raw reply."""
    settings, events, replies = work.settings, [], []
    batches = [(task, first) for task in settings.tasks for first in range(1, settings.trials + 1, _BATCH)]
    for task, first in progress(batches, what="recall", unit="batch"):
        numbers = range(first, min(first + _BATCH, settings.trials + 1))
        trials = [memory_trial(model.outline.tokenizer, task, number, settings) for number in numbers]
        texts = work.pieces.remember(f"{task}-{first}", partial(_ask, model, trials))["replies"]
        for number, trial, text in zip(numbers, trials, texts, strict=True):
            said, about = parse_reply(text, trial.words)[0], (task, SEGMENTS[task], trial.cue)
            replies.append({"task": task, "list": number, "reply": text, "cut": len(said) > len(trial.asked)})
            for kind, words in (("study", trial.words), ("recall", said[: len(trial.asked)])):
                events += [
                    (settings.seed, number, kind, place, word, *about, kind == "study" and place in trial.asked)
                    for place, word in enumerate(words, 1)
                ]
    table = pd.DataFrame(events, columns=_EVENT_COLUMNS).assign(decoding="greedy")
    table.to_parquet(work.out / "events.parquet", index=False)
    pd.DataFrame(replies).to_parquet(work.out / "replies.parquet", index=False)


def _ask(model: Backend, trials: list[MemoryTrial]) -> dict[str, list[str]]:
    return {"replies": model.replies_to([trial.prompt for trial in trials])}
