"""A local model's greedy replies, in batches."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import GenerationConfig, StoppingCriteriaList

from lim.backends.base import Prompt
from lim.backends.device import device_of, in_batches
from lim.backends.prompts import prompt_ids
from lim.backends.reader import end_tokens

BATCH = 16


def greedy_replies(model: Any, tokenizer: Any, prompts: Sequence[Prompt]) -> list[str]:
    """Models ship settings such as a repetition penalty, which would punish recall itself. None of them is used."""
    ends, shipped = end_tokens(model, tokenizer), model.generation_config
    pad = ends[0] if ends else 0
    model.generation_config = GenerationConfig(do_sample=False, eos_token_id=ends or None, pad_token_id=pad)
    try:
        batches = in_batches(len(prompts), BATCH, lambda rows: _generate(model, tokenizer, prompts[rows]))
        return [text for batch in batches for text in batch]
    finally:
        model.generation_config = shipped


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
