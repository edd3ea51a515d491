"""The straight path from a baseline to a window's embeddings."""

from dataclasses import dataclass
from typing import Any

import torch

from lim.backends.device import device_of
from lim.errors import UnsuitableError
from lim.texts.windows import Window


@dataclass(eq=False)
class InputPath:
    window: Window
    #: Embeddings of shape (tokens, width).
    start: torch.Tensor
    end: torch.Tensor
    #: The token that the model predicts at the end of the path, once that is known.
    target: int | None = None

    def __len__(self) -> int:
        return len(self.end)

    def at(self, alpha: float) -> torch.Tensor:
        return torch.lerp(self.start, self.end, alpha)


def baseline_token(tokenizer: Any, baseline: str) -> int | None:
    """The id in a baseline "token:<text>"; None for the others."""
    if not baseline.startswith("token:"):
        return None
    text = baseline.removeprefix("token:")
    ids, word, both = tokenizer([text, "a", f"a{text}"], add_special_tokens=False)["input_ids"]
    if len(ids) == 1:
        return int(ids[0])
    if text.startswith(" ") and both[:-1] == word:  # some tokenizers add a space of their own to a text's start
        return int(both[-1])
    if text in (vocabulary := tokenizer.get_vocab()):
        return int(vocabulary[text])
    raise UnsuitableError(f"baseline: {text!r} is {len(ids)} tokens for this model, and must be one")


@torch.no_grad()
def baseline_embedding(model: Any, tokenizer: Any, baseline: str) -> torch.Tensor:
    """What stands in for every word's embedding: "zero", the vocabulary's "mean", or "token:<text>"."""
    embed = model.get_input_embeddings()
    if baseline == "mean":  # rows beyond the tokenizer's vocabulary are untrained padding
        ids = torch.arange(min(len(tokenizer), embed.num_embeddings), device=device_of(model))
        total = torch.stack([embed(part).float().sum(0) for part in ids.split(4096)]).sum(0)
        return (total / len(ids)).to(model.dtype)
    token = baseline_token(tokenizer, baseline)
    vector: torch.Tensor = embed(torch.tensor([token or 0], device=device_of(model)))[0]
    return torch.zeros_like(vector) if token is None else vector


@torch.no_grad()
def input_path(model: Any, window: Window, baseline: torch.Tensor) -> InputPath:
    """A window's path, along which special tokens keep their own embedding."""
    end = model.get_input_embeddings()(torch.tensor(window.ids, device=device_of(model)))
    special = torch.tensor(window.positions, device=device_of(model)) == 0
    return InputPath(window, torch.where(special[:, None], end, baseline), end)
