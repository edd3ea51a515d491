"""The memory tasks as few-shot prompts, and replies as recalled words.

Words: otter lamp fork salsa heart meme larva
Recall the last 3 words, in any order.
Answer: meme larva heart
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from lim.backends.prompts import is_chat, prompt_text, token_ids
from lim.config.audit import RecallSettings
from lim.errors import LimError
from lim.texts.nouns import distinct_nouns

MAX_SPAN, REVEALED, BLANKS = 7, 2, 4
#: What events call each task's response, as they do for the models that lim trains.
SEGMENTS = {"free_recall": "free", "running_span": "span", "completion": "completion"}
_WORD = re.compile(r"[^\W\d_]+")
_END = re.compile(r"\n\s*\n|\n\s*words:")


@dataclass(frozen=True)
class MemoryTrial:
    words: list[str]
    #: The span, or the position of the first revealed word; 0 in free recall.
    cue: int
    #: The positions that the reply should hold, from 1.
    asked: range
    prompt: list[int]
    #: The most tokens that the reply may take.
    room: int


def memory_trial(tokenizer: Any, task: str, number: int, settings: RecallSettings) -> MemoryTrial:
    """Each trial has worked examples of its own, with other words. They are shuffled wherever order is free."""
    rng = np.random.default_rng([settings.seed, number, *task.encode()])
    lists = np.reshape(distinct_nouns((settings.shots + 1) * settings.list_length, rng), (settings.shots + 1, -1))
    examples = []
    for words in lists.tolist():
        request, cue, asked = _request(task, words, rng)
        order = range(cue, asked.stop) if task == "completion" else rng.permutation(asked)
        examples.append((f"Words: {' '.join(words)}\n{request}", " ".join(words[place - 1] for place in order)))
    request, target = examples.pop()
    needed = len(tokenizer(f" {target}", add_special_tokens=False)["input_ids"])
    text = prompt_text(tokenizer, request, examples=examples)
    if task == "completion":  # the revealed words open the reply, and the blanks follow
        text += ("" if is_chat(tokenizer) else " ") + " ".join(target.split()[:REVEALED])
    prompt = token_ids(tokenizer, text)
    return MemoryTrial(words, cue, asked, prompt, room=2 * needed + 16)  # enough for commas and a short preamble


def check_memory_trials(settings: RecallSettings, outline: Any) -> None:
    """Refuse prompts that the model cannot take."""
    for task in settings.tasks if outline.context else ():
        trials = [memory_trial(outline.tokenizer, task, number, settings) for number in range(1, settings.trials + 1)]
        longest = max(len(trial.prompt) for trial in trials) + max(trial.room for trial in trials)
        outline.check_tokens(trials[0].prompt, task)
        if longest > outline.context:
            raise LimError(
                f"{task}: a prompt of {longest:,} tokens with its reply is longer than the context of "
                f"{outline.name}, which is {outline.context:,} tokens; choose a shorter list or fewer shots"
            )


def _request(task: str, words: list[str], rng: np.random.Generator) -> tuple[str, int, range]:
    length = len(words)
    if task == "free_recall":
        return f"Recall all {length} words, in any order.", 0, range(1, length + 1)
    if task == "running_span":
        span = int(rng.integers(1, MAX_SPAN + 1))
        which = "word" if span == 1 else f"{span} words, in any order"
        return f"Recall the last {which}.", span, range(length - span + 1, length + 1)
    start = int(rng.integers(1, length - REVEALED - BLANKS + 2))
    shown = " ".join(words[start - 1 : start - 1 + REVEALED])
    return (
        f"Recall {REVEALED + BLANKS} words in order, starting with {shown}.",
        start,
        range(start + REVEALED, start + REVEALED + BLANKS),
    )


def parse_reply(reply: str, studied: list[str]) -> tuple[list[str], bool]:
    """The words of a reply in order, and whether the reply has ended.

    Case, punctuation, numbering and "and" do not count, nor does an opening such as "The words are:" that
    names no studied word. A blank line ends the reply, and so does a new list.
    """
    text = reply.lower().lstrip()
    opening, colon, rest = text.partition(":")
    if colon and "\n" not in opening and not set(_WORD.findall(opening)) & set(studied):
        text = rest.lstrip()
    answer, *after = _END.split(text, maxsplit=1)
    return [word for word in _WORD.findall(answer) if word != "and"], bool(after)
