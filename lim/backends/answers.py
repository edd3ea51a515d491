"""A local model's reply to each prompt, after any thinking, and how likely the expected answer is."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from lim.backends.base import Answer, Outline
from lim.backends.prompts import (
    THINK,
    THOUGHT,
    Prompt,
    is_chat,
    prompt_and_answer,
    prompt_ids,
    prompt_text,
    thought_and_answer,
)
from lim.backends.reader import Reader, confirmed, end_tokens
from lim.errors import LimError


def read_answers(
    model: Any,
    outline: Outline,
    prompts: Sequence[Prompt],
    expected: Sequence[str],
    chunk: int | None = None,
    first_pass: int = 0,
) -> list[Answer]:
    """`Backend.answers_to`. The first `first_pass` tokens of the first prompt have a pass of their own."""
    reader, ends, started = Reader(model, chunk), end_tokens(model, outline.tokenizer), time.perf_counter()
    if first_pass:
        reader.logits(prompt_ids(outline.tokenizer, prompts[0])[:first_pass])
    before = time.perf_counter() - started
    answers = [read_answer(reader, outline, *pair, ends) for pair in zip(prompts, expected, strict=True)]
    return [replace(got, seconds=got.seconds + before) for got in answers[:1]] + answers[1:]


def read_answer(reader: Reader, outline: Outline, asked: Prompt, expected: str, ends: list[int]) -> Answer:
    started = time.perf_counter()
    prompt, hurried = after_thinking(reader, outline, asked, ends)
    ids, answer = prompt_and_answer(outline.tokenizer, prompt, expected)
    room, whole = (outline.context or 2**62) - len(ids), len(ids) + len(answer)
    if len(answer) > room:  # reordering can change the count by a token
        cause = f"a prompt of {whole:,} tokens is longer than the context of {len(ids) + room:,}"
        raise LimError(f"{outline.name}: {cause}; choose smaller --lengths")
    # The pass that gives the answer's probability also decodes, as far as the reply is the answer.
    decodes = reader.reads_alike(len(ids), whole)
    fed = answer if decodes else answer[:-1]
    logits = reader.logits(ids + fed, last=len(fed) + 1)
    if logits.isnan().any():
        raise LimError(f"{outline.name}: its logits are not finite in this precision; use float32")
    log_p = float(logits.log_softmax(-1)[torch.arange(len(answer)), answer].sum())
    text, cut = "", True
    for reply in reader.greedy(ids, min(prompt.room, room), confirmed(logits, answer) if decodes else ()):
        text = outline.tokenizer.decode(reply, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if not (cut := reply[-1] not in ends and not prompt.settled(text)):
            break
    tokens = len(prompt_ids(outline.tokenizer, asked) if prompt.thought else ids)
    return Answer(
        text, cut, log_p, tokens, thought_and_answer(prompt.thought)[0], hurried, seconds=time.perf_counter() - started
    )


def after_thinking(reader: Reader, outline: Outline, prompt: Prompt, ends: list[int]) -> tuple[Prompt, bool]:
    """The prompt with the model's thoughts on it, if it has any; and whether they had to be closed for it."""
    tokenizer, bare = outline.tokenizer, replace(prompt, lead="", opening="")
    if not is_chat(tokenizer, prompt.manner):
        return prompt, False
    ending = prompt_text(tokenizer, bare).rstrip()
    opened, budget = ending.endswith(THINK), prompt.manner.budget
    marked = "think>" in str(tokenizer.chat_template) or THINK in tokenizer.get_added_vocab()
    if ending.endswith(THOUGHT) or not (opened or marked or prompt.manner.thinking_tokens):
        return prompt, False
    ids, text = prompt_ids(tokenizer, bare), ""
    room = min(budget, (outline.context or 2**62) - len(ids) - prompt.room - len(prompt.begun) - len(THOUGHT))
    for tokens in reader.greedy(ids, room):
        text = tokenizer.decode([token for token in tokens if token not in ends], clean_up_tokenization_spaces=False)
        if not (opened or text.lstrip().startswith(THINK)) and (
            tokens[-1] in ends or not THINK.startswith(text.lstrip())
        ):
            return prompt, False
        if THOUGHT in text or tokens[-1] in ends:
            break
    thought, closed, _ = (text if opened or THINK in text else THINK).partition(THOUGHT)
    closing = f"{'' if closed else chr(10)}{THOUGHT}\n\n"
    return replace(prompt, thought=thought + closing), budget > 0 and not closed
