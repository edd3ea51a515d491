"""Removing attention at evaluation: the three readings of sink ablation, and a control for the mass removed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from transformers import Cache

from lim.backends.attention import attention_modules, visited_attention
from lim.instruments.sinks.mask import Head
from lim.models.blocks import hidden_state, with_hidden_state

_PRIME = 2**31 - 1


@dataclass(frozen=True)
class Ablation:
    """What to drop.

    `column`: all heads' attention to `token`, in the layers of `heads`. `head`: the output of `heads`.
    `layer`: the whole attention output of their layers. `matched_mass`: for each query in those layers,
    as much attention as `column` would drop, taken in proportion from every other token.
    """

    mode: Literal["column", "head", "layer", "matched_mass"]
    heads: tuple[Head, ...]
    #: From 1, not counting padding.
    token: int = 1
    #: The chance of a drop, for each query and head (each query, for `layer`). What stays is not scaled up.
    rate: float = 1.0
    #: Whether the rows that `column` and `matched_mass` leave sum to 1 again.
    renormalise: bool = False
    seed: int = 0


@dataclass
class Mass:
    """Attention, summed over every query and head of the ablated layers."""

    rows: int = 0
    wanted: float = 0.0
    removed: float = 0.0


@contextmanager
def ablated(model: Any, ablation: Ablation) -> Iterator[Mass]:
    """Run the model under an ablation, with or without a cache. Yields the running account of what it removed."""
    state = _Dropper(ablation)
    with visited_attention(model, state.edit_weights), ExitStack() as hooks:
        hooks.enter_context(model.register_forward_pre_hook(state.note_call, with_kwargs=True))
        hooks.enter_context(model.get_input_embeddings().register_forward_pre_hook(state.note_tokens))
        for layer, module in attention_modules(model).items():
            if ablation.mode == "layer" and layer in state.layers:
                hooks.enter_context(module.register_forward_hook(partial(state.edit_output, layer)))
        yield state.mass


class _Dropper:
    def __init__(self, ablation: Ablation) -> None:
        self.ablation, self.mass = ablation, Mass()
        self.layers = {layer for layer, _ in ablation.heads}
        self.cached = 0
        self.real: torch.Tensor | None = None
        #: [batch, token]: each token's place in its sequence, from 1, and 0 for padding.
        self.places = torch.empty(0)
        #: [batch, token]: a hash of the sequence up to each token.
        self.prefixes = torch.empty(0)

    def note_call(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        cache = next((value for value in kwargs.values() if isinstance(value, Cache)), None)
        self.cached = 0 if cache is None else cache.get_seq_length()
        self.real = kwargs.get("attention_mask")

    def note_tokens(self, _: Any, args: tuple[torch.Tensor, ...]) -> None:
        ids = args[0]
        real = ids.new_ones(len(ids), self.cached + ids.shape[1]) if self.real is None else self.real.to(ids)
        self.places = real.cumsum(1) * real
        if 0 < self.ablation.rate < 1:
            terms = _scramble(_scramble(self.places[:, self.cached :]) + ids) * real[:, self.cached :]
            earlier = self.prefixes[:, : self.cached] if self.cached else ids[:, :0]
            self.prefixes = torch.cat([earlier, terms.cumsum(1) + (earlier[:, -1:] if self.cached else 0)], dim=1)

    def dropped(self, layer: int, heads: int, queries: int) -> torch.Tensor:
        """[batch, head, query, 1]: where the drop applies. Gemma 4's last layers read only the last queries.

        A draw is a hash of the seed, the head and the tokens so far. So it differs between trials, yet is
        the same with or without a cache and in any batch, which a stream of random numbers would not be.
        """
        real = (self.places[:, None, -queries:, None] > 0).expand(-1, heads, -1, -1)
        if self.ablation.rate in (0, 1):
            return real & bool(self.ablation.rate)
        salts = _scramble(_scramble(torch.tensor(self.ablation.seed)) + layer)
        salts = _scramble(salts + torch.arange(heads)).to(real.device)
        draws = _scramble(self.prefixes[:, None, -queries:, None] + salts[:, None, None])
        return real & (draws < int(self.ablation.rate * _PRIME))

    def edit_weights(self, layer: int, weights: torch.Tensor) -> torch.Tensor:
        if layer not in self.layers:
            return weights
        mode, (heads, queries) = self.ablation.mode, weights.shape[1:3]
        self.mass.rows += heads * int((self.places[:, -queries:] > 0).sum())
        if mode == "layer":
            self._count(heads * self.dropped(layer, 1, queries).sum())
            return weights
        dropped = self.dropped(layer, heads, queries).to(weights.device)  # a large model lies on several cards
        if mode == "head":
            chosen = torch.tensor([(layer, head + 1) in self.ablation.heads for head in range(heads)])
            dropped = dropped & chosen[:, None, None].to(weights.device)
            self._count(dropped.sum())
            return weights * ~dropped

        column = self._column(weights.shape[-1]).to(weights.device)
        taken = (weights @ column.mT.to(weights.dtype)).float() * dropped
        if mode == "column":
            self._count(taken.sum())
            left = weights * ~(column & dropped)
        else:  # pooled over heads, because a sink head alone has too little attention elsewhere
            elsewhere = (weights * ~column).sum((1, 3), keepdim=True, dtype=torch.float32)
            share = (taken.sum(1, keepdim=True) / elsewhere.clamp(min=1e-30)).clamp(max=1)
            self._count(taken.sum(), (share * elsewhere).sum())
            left = weights * torch.where(column, 1, 1 - share).to(weights.dtype)
        if self.ablation.renormalise:  # a row with nothing left, such as the first, stays empty
            total = left.sum(-1, keepdim=True)
            left = left / torch.where(total > 0, total, 1)
        return left

    def edit_output(self, layer: int, _: Any, __: Any, output: Any) -> Any:
        state = hidden_state(output)
        return with_hidden_state(output, state * ~self.dropped(layer, 1, state.shape[1])[:, 0].to(state.device))

    def _column(self, keys: int) -> torch.Tensor:
        """[batch, 1, 1, key]: true at the ablated token."""
        # A sliding window's cache holds only the last keys, and a learned sink adds one at the end.
        column = self.places[:, -keys:] == self.ablation.token
        return torch.nn.functional.pad(column, (0, keys - column.shape[1]))[:, None, None]

    def _count(self, wanted: torch.Tensor, removed: torch.Tensor | None = None) -> None:
        self.mass.wanted += float(wanted)
        self.mass.removed += float(wanted if removed is None else removed)


def _scramble(values: torch.Tensor) -> torch.Tensor:
    """Whole numbers to well-spread ones below 2**31, without overflow."""
    for multiplier in (1_583_458_089, 784_588_716, 397_204_094):
        values = (values % _PRIME + 1) * multiplier % _PRIME
        values = values ^ (values >> 15)
    return values
