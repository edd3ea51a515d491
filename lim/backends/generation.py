"""A local model's greedy replies, in batches."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig, StoppingCriteriaList

from lim.backends.answers import after_thinking
from lim.backends.base import Outline
from lim.backends.device import device_of, in_batches
from lim.backends.limits import rotary_switch
from lim.backends.prompts import Prompt, prompt_ids
from lim.backends.reader import Reader, end_tokens, has_plain_cache

BATCH = 16


def greedy_replies(model: Any, outline: Outline, prompts: Sequence[Prompt]) -> list[str]:
    """Models ship settings such as a repetition penalty, which would punish recall itself. None of them is used."""
    tokenizer, shipped, reader = outline.tokenizer, model.generation_config, Reader(model)
    ends = end_tokens(model, tokenizer)
    prompts = [after_thinking(reader, outline, prompt, ends)[0] for prompt in prompts]
    if not pads_safely(model):
        return [_alone(reader, tokenizer, prompt, ends) for prompt in prompts]
    pad = ends[0] if ends else 0
    model.generation_config = GenerationConfig(do_sample=False, eos_token_id=ends or None, pad_token_id=pad)
    try:
        batches = in_batches(len(prompts), BATCH, lambda rows: _generate(model, tokenizer, prompts[rows]))
        return [text for batch in batches for text in batch]
    finally:
        model.generation_config = shipped


def pads_safely(model: Any) -> bool:
    """Whether a prompt gets the same reply beside longer ones. That takes a say in its tokens' positions."""
    placed = "position_ids" in inspect.signature(model.forward).parameters
    return placed and has_plain_cache(model) and not rotary_switch(model.config)


def _alone(reader: Reader, tokenizer: Any, prompt: Prompt, ends: list[int]) -> str:
    closers, text = {*ends, *tokenizer.all_special_ids}, ""
    for reply in reader.greedy(prompt_ids(tokenizer, prompt), prompt.room):
        if prompt.settled(text := tokenizer.decode(reply, skip_special_tokens=True)) or reply[-1] in closers:
            break
    return text


def _generate(model: Any, tokenizer: Any, prompts: Sequence[Prompt]) -> list[str]:
    rows = [prompt_ids(tokenizer, prompt) for prompt in prompts]
    width, pad = max(map(len, rows)), model.generation_config.pad_token_id
    ids = torch.tensor([[pad] * (width - len(row)) + row for row in rows], device=device_of(model))
    real = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=device_of(model))
    # Any special token ends a reply: a small chat model may open the next turn without closing its own.
    closers = {*end_tokens(model, tokenizer), *tokenizer.all_special_ids}
    texts, done = [""] * len(prompts), [False] * len(prompts)

    def finished(sequences: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        """Also keeps each reply as it stood when it ended, before padding follows it."""
        for row, (prompt, reply) in enumerate(zip(prompts, sequences[:, width:].tolist(), strict=True)):
            if not done[row]:
                texts[row] = tokenizer.decode(reply, skip_special_tokens=True)
                done[row] = reply[-1] in closers or len(reply) >= prompt.room or prompt.settled(texts[row])
        return torch.tensor(done, device=sequences.device)

    room, criteria = max(prompt.room for prompt in prompts), StoppingCriteriaList([finished])
    model.generate(input_ids=ids, attention_mask=real, max_new_tokens=room, stopping_criteria=criteria)
    return texts
