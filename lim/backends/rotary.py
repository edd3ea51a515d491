"""Multi-scale rotary positions (Ms-PoE; Zhang et al. 2024, arXiv 2403.04797).

Each head divides positions by its own ratio, so that distant tokens seem nearer. The ratios are evenly
spaced, and the heads that pick out most tokens get the smallest. Rotations add up, so the model rotates and
caches as usual, and queries and keys are turned by the difference just before they meet.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from lim.backends.attention import attention_modules, implementation

#: A head picks out a token when it gives it this many times its mean attention.
_STANDOUT = 3
_NAME = "lim_rotary"


@contextmanager
def rescaled_positions(model: Any, low: float, high: float, plain_layers: int) -> Iterator[None]:
    """Run a model with ratios from `low` to `high`; 1 and 1 change nothing.

    The first pass ranks the heads by its last token, and later ones keep that ranking.
    """
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    turns = _Turns(model.base_model.rotary_emb, torch.linspace(low, high, model.config.num_attention_heads))
    modules = [module for layer, module in attention_modules(model).items() if layer > plain_layers]
    try:
        for module in modules:
            module.lim_scales = _HeadScales(turns)
        with implementation(model, _NAME):
            yield
    finally:
        for module in modules:
            del module.lim_scales


def _attend(module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
    if not hasattr(module, "lim_scales"):
        return sdpa_attention_forward(module, query, key, value, *args, **kwargs)
    # Heads that share keys may have different ratios, so each gets its own copy.
    key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in (key, value))
    query, key = module.lim_scales(query, key, kwargs["scaling"])
    return sdpa_attention_forward(torch.nn.Identity(), query, key, value, *args, **kwargs)


class _Turns:
    """The cosines and sines [ratio, position, frequency] that take position p to p / ratio."""

    def __init__(self, embedding: Any, ratios: torch.Tensor) -> None:
        self._embedding, self._ratios = embedding, ratios.double()
        self._frequencies, self._tables = None, torch.empty(2, 0, 0, 0)

    def __call__(self, length: int) -> torch.Tensor:
        if self._frequencies is not self._embedding.inv_freq or self._tables.shape[2] < length:
            self._frequencies = frequencies = self._embedding.inv_freq
            shifts = torch.outer(1 / self._ratios - 1, torch.arange(length + 256, dtype=torch.float64))
            angles = shifts[..., None] * frequencies.cpu().double()
            self._tables = torch.stack([angles.cos(), angles.sin()]).float().to(frequencies.device)
        return self._tables[:, :, :length]


class _HeadScales:
    def __init__(self, turns: _Turns) -> None:
        self._turns = turns
        #: [batch, head]: which ratio each head has.
        self._ranks = torch.empty(0)

    def __call__(self, query: torch.Tensor, key: torch.Tensor, scaling: float) -> tuple[torch.Tensor, torch.Tensor]:
        queries, keys = query.shape[2], key.shape[2]
        if not len(self._ranks) and keys > 1:  # a pass of one token may come first, to reset dynamic frequencies
            weights = (query[:, :, -1:] @ key.mT * scaling).float().softmax(-1)[:, :, 0]
            awareness = (weights >= _STANDOUT / keys).sum(-1)
            self._ranks = awareness.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        turns = self._turns(keys)
        cos, sin = turns[:, self._ranks.to(turns.device)].to(query.device)
        return _turned(query, cos[:, :, -queries:], sin[:, :, -queries:]), _turned(key, cos, sin)


def _turned(states: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    half = cos.shape[-1]
    first, second, unrotated = states[..., :half], states[..., half : 2 * half], states[..., 2 * half :]
    return torch.cat([first * cos - second * sin, second * cos + first * sin, unrotated], dim=-1).to(states.dtype)
