"""The loss of several questions on one context, in one pass in which no question sees another."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from lim.backends.device import device_of, is_out_of_memory
from lim.backends.reader import shared_length

#: A prompt's tokens, and those of its answer.
Example = tuple[list[int], list[int]]


def packed_loss(model: Any, examples: Sequence[Example]) -> torch.Tensor:
    """The answers' summed cross-entropy."""
    return _token_losses(model, examples).sum()


def _token_losses(model: Any, examples: Sequence[Example]) -> torch.Tensor:
    """What the prompts share is read once, and each goes on from its end."""
    first = examples[0][0]
    shared = min(shared_length(first, prompt[:-1]) for prompt, _ in examples)
    tokens, places, owners, scored = first[:shared], [*range(shared)], [0] * shared, list[int]()
    for number, (prompt, answer) in enumerate(examples, 1):
        own = prompt[shared:] + answer[:-1]
        tokens += own
        places += range(shared, shared + len(own))
        owners += [number] * len(own)
        scored += range(len(tokens) - len(answer), len(tokens))
    ids, place, owner, rows, targets = (
        torch.tensor(values, device=device_of(model))
        for values in (tokens, places, owners, scored, [token for _, answer in examples for token in answer])
    )
    options: dict[str, Any] = {"attention_mask": torch.ones_like(ids)[None], "use_cache": False}
    if len(examples) > 1:
        seen = ((owner == 0) | (owner == owner[:, None])).tril()
        mask = torch.zeros_like(seen, dtype=model.dtype).masked_fill(~seen, torch.finfo(model.dtype).min)
        options |= {"attention_mask": mask[None, None], "position_ids": place[None]}
    if "logits_to_keep" in inspect.signature(model.forward).parameters:
        logits = model(input_ids=ids[None], logits_to_keep=rows, **options).logits[0]
    else:
        logits = model(input_ids=ids[None], **options).logits[0, rows]
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")


@torch.no_grad()
def packs(model: Any, examples: Sequence[Example]) -> bool:
    """Whether the last has the same losses after the others as alone. A short sliding window would change them."""
    apart = _token_losses(model, examples[-1:])
    try:
        together = _token_losses(model, examples)[-len(apart) :]
    except Exception as error:  # a model that takes no such mask fails in its own way
        if is_out_of_memory(error):
            raise
        return False
    return bool((together - apart).abs().sum() <= max(2e-4, 8 * torch.finfo(model.dtype).eps) * (1 + apart.sum()))
