"""Which of a prompt's tokens belong to which item, and how much attention each item gets."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lim.backends.base import Outline
from lim.backends.prompts import Prompt, is_chat, prompt_ids, prompt_text
from lim.errors import UnsuitableError


def why_unread(outline: Outline) -> str:
    """Why its attention to items cannot be read; else ""."""
    if not outline.has_attention:
        return f"{outline.config.model_type} has no attention"
    offsets = "offset_mapping" in outline.tokenizer("a", return_offsets_mapping=True)
    return "" if offsets else "its tokenizer gives no character offsets"


def owners_of(tokenizer: Any, prompt: Prompt, items: Sequence[str]) -> tuple[list[int], np.ndarray]:
    """The prompt's tokens, and for each the index of the item that it overlaps, or -1."""
    text, ids = prompt_text(tokenizer, prompt), prompt_ids(tokenizer, prompt)
    special = not is_chat(tokenizer, prompt.manner)
    offsets = tokenizer(text, add_special_tokens=special, return_offsets_mapping=True, verbose=False)["offset_mapping"]
    (starts, ends), owners, at = np.array(offsets[: len(ids)]).T, np.full(len(ids), -1), 0
    for index, item in enumerate(items):
        forms = (item, getattr(item, "text", item).strip())  # a template shows a passage's title in its own way
        if not (found := [(start, form) for form in forms if (start := text.find(form, at)) >= 0]):
            raise UnsuitableError("template: it changes the documents' text, so attention to each cannot be measured")
        start, form = min(found)
        at = start + len(form)
        owners[(ends > start) & (starts < at)] = index
    return ids, owners


def item_means(maps: Iterable[Any], owners: np.ndarray) -> np.ndarray:
    """From some layers' [head, token]: each item's attention, averaged over layers, heads and its tokens."""
    weights, inside = np.mean([layer.mean(0).numpy() for layer in maps], axis=0, dtype=float), owners >= 0
    return np.bincount(owners[inside], weights[inside]) / np.bincount(owners[inside]).clip(min=1)
