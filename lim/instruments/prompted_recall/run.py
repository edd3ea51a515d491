"""A pretrained model's greedy replies to the memory tasks, as events."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from transformers import GenerationConfig, StoppingCriteriaList

from lim.backends.device import in_batches
from lim.backends.local import Pretrained
from lim.backends.reader import end_tokens
from lim.config.audit import RecallSettings
from lim.instruments.prompted_recall.trials import SEGMENTS, MemoryTrial, memory_trial, parse_reply
from lim.progress import progress
from lim.store.pieces import remembered

_BATCH = 16
_PREAMBLE_WORDS = 16
_EVENT_COLUMNS = ("list", "trial_type", "position", "item", "task", "segment", "cue", "asked")


def prompted_recall(
    loaded: Pretrained, settings: RecallSettings, scratch: Path | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events, and a row for each trial with the raw reply. Finished batches are kept in `scratch`."""
    events, replies = [], []
    batches = [(task, first) for task in settings.tasks for first in range(1, settings.trials + 1, _BATCH)]
    for task, first in progress(batches, what="recall", unit="batch"):
        numbers = range(first, min(first + _BATCH, settings.trials + 1))
        trials = [memory_trial(loaded.tokenizer, task, number, settings) for number in numbers]
        texts = remembered(scratch, f"{task}-{first}", partial(greedy_replies, loaded, trials))
        for number, trial, text in zip(numbers, trials, texts, strict=True):
            said = parse_reply(text, trial.words)[0]
            replies.append({"task": task, "list": number, "reply": text, "cut": len(said) > len(trial.asked)})
            for kind, words in (("study", trial.words), ("recall", said[: len(trial.asked)])):
                events += [
                    (
                        number,
                        kind,
                        place,
                        word,
                        task,
                        SEGMENTS[task],
                        trial.cue,
                        kind == "study" and place in trial.asked,
                    )
                    for place, word in enumerate(words, 1)
                ]
    table = pd.DataFrame(events, columns=_EVENT_COLUMNS).assign(decoding="greedy")
    table.insert(0, "subject", settings.seed)
    return table, pd.DataFrame(replies)


def greedy_replies(loaded: Pretrained, trials: list[MemoryTrial]) -> list[str]:
    with _plain_decoding(loaded):
        return [
            text
            for part in in_batches(len(trials), _BATCH, lambda rows: _generate(loaded, trials[rows]))
            for text in part
        ]


def _generate(loaded: Pretrained, trials: list[MemoryTrial]) -> list[str]:
    model, width = loaded.model, max(len(trial.prompt) for trial in trials)
    pad = model.generation_config.pad_token_id
    ids = torch.tensor([[pad] * (width - len(trial.prompt)) + trial.prompt for trial in trials], device=model.device)
    real = torch.tensor([[place >= width - len(trial.prompt) for place in range(width)] for trial in trials])
    # Any special token ends a reply: a small chat model may open the next turn without closing its own.
    closers = {*end_tokens(model, loaded.tokenizer), *loaded.tokenizer.all_special_ids}
    texts, done = [""] * len(trials), [False] * len(trials)

    def finished(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        """Also keeps each reply as it stood when it ended, before padding follows it."""
        for row, (trial, reply) in enumerate(zip(trials, sequences[:, width:].tolist(), strict=True)):
            if not done[row]:
                texts[row] = loaded.tokenizer.decode(reply, skip_special_tokens=True)
                said, ended = parse_reply(texts[row], trial.words)
                # Until a studied word comes, the words so far may yet turn out to be an opening.
                enough = len(trial.asked) + (0 if set(said) & set(trial.words) else _PREAMBLE_WORDS)
                closed = reply[-1] in closers
                done[row] = ended or closed or len(said) > enough or len(reply) >= trial.room
        return torch.tensor(done, device=sequences.device)

    limits = {
        "max_new_tokens": max(trial.room for trial in trials),
        "stopping_criteria": StoppingCriteriaList([finished]),
    }
    model.generate(input_ids=ids, attention_mask=real.long().to(model.device), **limits)
    return texts


@contextmanager
def _plain_decoding(loaded: Pretrained) -> Iterator[None]:
    """Models ship settings such as a repetition penalty, which would punish recall itself."""
    ends, shipped = end_tokens(loaded.model, loaded.tokenizer), loaded.model.generation_config
    pad = ends[0] if ends else 0
    loaded.model.generation_config = GenerationConfig(do_sample=False, eos_token_id=ends or None, pad_token_id=pad)
    try:
        yield
    finally:
        loaded.model.generation_config = shipped
