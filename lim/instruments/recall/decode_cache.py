"""A cache for decoding many short sequences, and the attention that suits it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.cache_utils import Cache, DynamicLayer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from lim.backends.attention import implementation

_NAME = "lim_batch_last"
#: With fewer sequences, or wider heads, the usual kernel is as quick.
LEAST_BATCH, _WIDEST_HEAD = 128, 32


class ReservedCache(Cache):
    """Writes into room reserved at the start, where the usual cache copies itself at each step.

    A CPU spends its time on starting each head's tiny products. With the batch as the last axis
    in memory, they become a few long elementwise ones.
    """

    def __init__(self, model: Any, batch: int, room: int) -> None:
        config = model.config
        small = batch >= LEAST_BATCH and config.hidden_size <= _WIDEST_HEAD * config.num_attention_heads
        self._model = model
        self._batch_last = small and model.device.type == "cpu" and config._attn_implementation == "sdpa"
        super().__init__(layers=[_Layer(room, self._batch_last) for _ in range(config.num_hidden_layers)])

    def attention(self) -> AbstractContextManager[None]:
        """Run the model inside this block."""
        return implementation(self._model, _NAME) if self._batch_last else nullcontext()


class _Layer(DynamicLayer):
    def __init__(self, room: int, batch_last: bool) -> None:
        super().__init__()
        self._room, self._batch_last = room, batch_last

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.get_seq_length()
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
            self._stores = [self._store_for(new) for new in (keys, values)]
        end = start + keys.shape[2]
        for store, new in zip(self._stores, (keys, values), strict=True):
            if self._batch_last:  # torch has a quick way to transpose a matrix, and no other shape
                for place in range(start, end):
                    store.permute(2, 1, 3, 0)[place].flatten(0, 1).copy_(
                        new[:, :, place - start].flatten(1).contiguous().T
                    )
            else:
                store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self._stores)
        return (self.keys, self.values) if start else (keys, values)

    def _store_for(self, new: torch.Tensor) -> torch.Tensor:
        batch, heads, _, width = new.shape
        if self._batch_last:
            return new.new_empty(self._room, heads, width, batch).permute(3, 1, 0, 2)
        return new.new_empty(batch, heads, self._room, width)


def _attend(module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: Any, **options: Any) -> Any:
    if query.shape[2] > 1 or mask is not None or query.shape[1] != key.shape[1]:
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    queries = (scale * query[:, :, 0]).flatten(1).T.contiguous().unflatten(0, (query.shape[1], -1))
    keys, values = (part.permute(2, 1, 3, 0) for part in (key, value))  # (token, head, feature, batch)
    scores = keys[:, :, 0] * queries[:, 0]
    for feature in range(1, keys.shape[2]):
        scores.addcmul_(keys[:, :, feature], queries[:, feature])
    mixed = torch.zeros_like(queries)
    for weights, token in zip(scores.softmax(dim=0)[:, :, None], values, strict=True):
        mixed.addcmul_(weights, token)
    return mixed.flatten(0, 1).T.contiguous().view(len(query), 1, *queries.shape[:2]), None


AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, sdpa_mask)
