"""Where the heads' outputs can be read."""

from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch

from lim.backends.attention import attention_modules
from lim.backends.device import device_of
from lim.errors import LimError
from lim.models.blocks import LINEAR

_PROBE = 3


@torch.no_grad()
def output_projections(model: Any) -> dict[int, Any]:
    """By layer, the last linear layer that its attention runs, whose input is the heads' outputs side by side."""
    modules, last = {}, {}
    with suppress(LimError):  # a model without attention is traced without heads
        modules = attention_modules(model)

    def ran(layer: int, linear: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        last[layer] = linear if inputs[0].shape[:-1] == (1, _PROBE) else None

    with ExitStack() as hooks:
        for layer, attention in modules.items():
            for linear in (module for module in attention.modules() if isinstance(module, LINEAR)):
                hooks.enter_context(linear.register_forward_pre_hook(partial(ran, layer)))
        model(input_ids=torch.arange(1, _PROBE + 1, device=device_of(model))[None], use_cache=False)
    return {layer: linear for layer, linear in last.items() if linear}
