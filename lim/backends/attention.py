"""Reading and editing attention weights while a model runs, whatever its architecture.

Every eager implementation in transformers takes one softmax inside a block's attention module. Catching
that call leaves masks, biases, scaling and caches to the model's own code.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from lim.backends.reader import Reader
from lim.errors import LimError
from lim.models.blocks import find_blocks

#: Takes a layer (from 1) and its weights [batch, head, query, key]; returns the weights to use instead.
Visitor = Callable[[int, torch.Tensor], torch.Tensor]

_SOFTMAX = (torch.nn.functional.softmax, torch.softmax, torch.Tensor.softmax)


def attention_modules(model: Any) -> dict[int, Any]:
    """Each block's self-attention, by layer (from 1). A hybrid model's other layers are left out."""
    found = {}
    for layer, block in enumerate(find_blocks(model), 1):
        inside = (module for module in block.modules() if type(module).__name__.endswith("Attention"))
        if (module := next(inside, None)) is not None:
            found[layer] = module
    if not found:
        raise LimError(f"architecture {model.config.model_type} has no attention layers")
    return found


@contextmanager
def implementation(model: Any, name: str) -> Iterator[None]:
    """Run the model with another attention implementation, such as "eager"."""
    # `set_attn_implementation` declines for older architectures, which still read this attribute at every call.
    config = model.config.get_text_config()
    previous = config._attn_implementation
    config._attn_implementation = name
    try:
        yield
    finally:
        config._attn_implementation = previous


@contextmanager
def visited_attention(model: Any, visit: Visitor) -> Iterator[None]:
    """Pass every layer's attention weights through `visit`, also where the model came with fused attention."""
    with implementation(model, "eager"), ExitStack() as hooks, ExitStack() as inside:

        def enter(layer: int, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            batch = len(args[0] if args else kwargs["hidden_states"])
            inside.enter_context(_CaughtSoftmax(partial(visit, layer), batch))

        for layer, module in attention_modules(model).items():
            hooks.enter_context(module.register_forward_pre_hook(partial(enter, layer), with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(lambda *_: inside.close(), always_call=True))
        yield


def last_attention(
    model: Any, reader: Reader, ids: list[int], watched: bool = True
) -> tuple[torch.Tensor, dict[int, torch.Tensor]]:
    """The logits after a prompt; and by layer, [head, token]: the attention from its last token."""
    found: dict[int, torch.Tensor] = {}

    def keep(layer: int, weights: torch.Tensor) -> torch.Tensor:
        if weights.shape[-1] >= len(ids):
            found.setdefault(layer, weights[0, :, -1, : len(ids)].float().cpu())
        return weights

    if reader.reads_in_parts(len(ids) - 1, len(ids)):  # only the last token then takes eager attention
        reader.logits(ids[:-1])
    with visited_attention(model, keep) if watched else nullcontext():
        return reader.logits(ids)[0], found


class _CaughtSoftmax(TorchFunctionMode):
    def __init__(self, visit: Callable[[torch.Tensor], torch.Tensor], batch: int) -> None:
        super().__init__()
        self.visit, self.batch = visit, batch

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _SOFTMAX:  # some architectures fold the heads into the batch
            return self.visit(result.reshape(self.batch, -1, *result.shape[-2:])).reshape(result.shape)
        return result
