"""Running a model on prompts that begin alike, without reading the shared part twice."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache

from lim.backends.base import Answer, Outline, Prompt
from lim.backends.device import device_of, in_batches
from lim.backends.prompts import prompt_and_answer
from lim.errors import LimError


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """The length of the common prefix."""
    differences = (index for index, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


def end_tokens(model: Any, tokenizer: Any) -> list[int]:
    """The tokens that end a reply."""
    named = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
    return sorted({*(named if isinstance(named, list) else [named]), tokenizer.eos_token_id} - {None})


class Reader:
    """Keeps the cache of the last sequence, and winds it back to where the next one differs."""

    def __init__(self, model: Any, chunk: int | None = None) -> None:
        """`chunk` is the most tokens in one pass, which bounds the memory of eager attention."""
        config = model.config.get_text_config()
        parameters = inspect.signature(model.forward).parameters
        kinds = set(getattr(config, "layer_types", None) or ())
        self._model, self._trims = model, "logits_to_keep" in parameters
        # A recurrent state cannot be wound back, so such a model reads everything anew.
        self._rewinds = not getattr(model, "_is_stateful", False) and kinds <= {"full_attention", "sliding_attention"}
        if self._rewinds and "cache" not in parameters:
            warnings.warn(f"{type(model).__name__} has no argument `cache`, so it decodes slowly", stacklevel=1)
            self._rewinds = False
        # These rotary types choose their frequencies by the length of the first pass.
        adaptive = (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope")
        self._chunk = chunk if self._rewinds and not adaptive else None
        self.forget()

    def forget(self) -> None:
        self._tokens: list[int] = []
        self._cache = DynamicCache()  # given no config, it keeps the keys that a sliding window would drop

    def logits(self, tokens: list[int], last: int = 1) -> torch.Tensor:
        """[last, vocabulary]: the logits after each of the last tokens."""
        start = min(shared_length(self._tokens, tokens), len(tokens) - last) if self._rewinds else 0
        if start:
            self._cache.crop(start - len(self._tokens))
        else:
            self.forget()
        while self._chunk and len(tokens) - last - start > self._chunk:
            self._feed(tokens[start : start + self._chunk], start, 1)
            start += self._chunk
        self._tokens = tokens
        return self._feed(tokens[start:], start, last)

    @torch.inference_mode()
    def _feed(self, tokens: list[int], cached: int, last: int) -> torch.Tensor:
        ids = torch.tensor([tokens], device=device_of(self._model))
        options: dict[str, Any] = {"attention_mask": ids.new_ones(1, cached + len(tokens)), "use_cache": self._rewinds}
        options |= ({"cache": self._cache} if self._rewinds else {}) | ({"logits_to_keep": last} if self._trims else {})
        (output,) = in_batches(1, 1, lambda _: self._model(input_ids=ids, **options))
        return output.logits[0, -last:].float()


def read_answers(
    model: Any,
    outline: Outline,
    prompts: Sequence[Prompt],
    expected: Sequence[str],
    chunk: int | None = None,
    shared_first: bool = False,
) -> list[Answer]:
    """`Backend.answers_to`. With `shared_first`, the start that all prompts share has a pass of its own."""
    reader = Reader(model, chunk)
    encoded = [prompt_and_answer(outline.tokenizer, *pair) for pair in zip(prompts, expected, strict=True)]
    if shared_first:
        first = encoded[0][0]
        reader.logits(first[: max(1, min(shared_length(first, ids) for ids, _ in encoded))])
    ends = end_tokens(model, outline.tokenizer)
    return [_answer(reader, outline, prompt, *parts, ends) for prompt, parts in zip(prompts, encoded, strict=True)]


def _answer(
    reader: Reader, outline: Outline, prompt: Prompt, ids: list[int], answer: list[int], ends: list[int]
) -> Answer:
    room = (outline.context or 2**62) - len(ids)
    if len(answer) > room:  # reordering can change the count by a token
        cause = f"a prompt of {len(ids) + len(answer):,} tokens is longer than the context of {len(ids) + room:,}"
        raise LimError(f"{outline.name}: {cause}; choose smaller --lengths")
    logits = reader.logits(ids + answer[:-1], last=len(answer))
    log_p = float(logits.log_softmax(-1)[torch.arange(len(answer)), answer].sum())
    if logits.isnan().any():
        raise LimError(f"{outline.name}: its logits are not finite in this precision; use float32")
    # That pass has also decoded greedily, up to and including the first token that departs from the answer.
    chosen = logits.argmax(-1).tolist()
    known = chosen[: shared_length(chosen, answer) + 1]
    reply: list[int] = []
    text, cut = "", True
    while cut and len(reply) < min(prompt.room, room):
        reply.append(known[len(reply)] if len(reply) < len(known) else int(reader.logits(ids + reply).argmax()))
        text = outline.tokenizer.decode(reply, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        cut = reply[-1] not in ends and not prompt.settled(text)
    return Answer(text, cut, log_p, len(ids))
