"""Finding the transformer blocks of any causal model."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint
from transformers.pytorch_utils import Conv1D

from lim.errors import UnsuitableError

LINEAR = (torch.nn.Linear, Conv1D)


def find_blocks(model: Any) -> torch.nn.ModuleList:
    """The decoder's blocks, first to last: the largest list with an entry for each layer, nearest to the embeddings.

    A wrapper's tower for images can have as many layers, and be larger.
    """
    layers, embeddings = (
        getattr(model.config.get_text_config(), "num_hidden_layers", None),
        model.get_input_embeddings(),
    )
    steps = next((name for name, module in model.named_modules() if module is embeddings), "").split(".")
    for depth in reversed(range(len(steps))):
        inside = model.get_submodule(".".join(steps[:depth])).modules()
        if lists := [module for module in inside if isinstance(module, torch.nn.ModuleList) and len(module) == layers]:
            return max(lists, key=lambda blocks: sum(parameter.numel() for parameter in blocks.parameters()))
    raise UnsuitableError(f"architecture {model.config.model_type} is not supported: it has no list of blocks")


def hidden_state(output: Any) -> torch.Tensor:
    """A block's output, which some architectures wrap in a tuple."""
    return output if isinstance(output, torch.Tensor) else output[0]


def with_hidden_state(output: Any, state: torch.Tensor) -> Any:
    """A block's output with `state` in place of its hidden state."""
    return state if isinstance(output, torch.Tensor) else (state, *output[1:])


@contextmanager
def replaced_forward(module: Any, forward: Callable[..., Any]) -> Iterator[None]:
    """The module's hooks still run. One that accelerate has placed has a `forward` of its own, which comes back."""
    own = vars(module).get("forward")
    module.forward = forward
    try:
        yield
    finally:
        del module.forward
        if own is not None:
            module.forward = own


@contextmanager
def recomputed(blocks: Iterable[Any]) -> Iterator[None]:
    """These keep only their inputs for the way back, and are run again on it."""
    with ExitStack() as replaced:
        for block in blocks:
            replaced.enter_context(replaced_forward(block, partial(checkpoint, block.forward, use_reentrant=False)))
        yield
