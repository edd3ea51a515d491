"""Quicker kernels for a frozen model: a fused GELU, and linear layers in float32 on an x86 processor.

torch sends float32 products to MKL, which lays the weights out anew at each call and is slow on
AMD's processors. torch also ships oneDNN, for which they can be laid out once. The values are the
same, but for rounding.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import psutil
import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from lim.backends.device import device_of

#: Smaller matrices do not repay the call through Python.
LEAST_WEIGHTS = 2**16
_TYPICAL_ROWS = 512


@contextmanager
def quickly(model: Any) -> Iterator[None]:
    with fused_activations(model), quick_products(model):
        yield


@contextmanager
def fused_activations(model: Any) -> Iterator[None]:
    """Compute GPT-2's GELU in one kernel instead of eight. The formula is the same."""
    slow = [module for module in model.modules() if type(module) is NewGELUActivation and "forward" not in vars(module)]
    for module in slow:
        module.forward = partial(torch.nn.functional.gelu, approximate="tanh")
    try:
        yield
    finally:
        for module in slow:
            del module.forward


@contextmanager
def quick_products(model: Any) -> Iterator[None]:
    """Run the blocks' linear layers through oneDNN, where it applies. Their weights get no gradient."""
    applies = device_of(model).type == "cpu" and model.dtype == torch.float32 and _has_onednn()
    layers = [
        module
        for module in (model.base_model.modules() if applies else ())
        if type(module) in (torch.nn.Linear, Conv1D)
        and "forward" not in vars(module)
        and module.weight.numel() >= LEAST_WEIGHTS
    ]
    packed = _has_room(2 * sum(layer.weight.nbytes for layer in layers))
    for layer in layers:
        weight = layer.weight.detach()
        layer.forward = partial(
            _Product.apply, _Weight(weight.T if type(layer) is Conv1D else weight, packed), layer.bias
        )
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _has_room(size: int) -> bool:
    """For two more copies of the weights. A scheduler's memory limit cannot be seen from here, hence the cap."""
    return size <= min(2**30, psutil.virtual_memory().available // 3)


class _Weight:
    """A matrix (outputs, inputs) as each direction reads it, laid out when first needed."""

    def __init__(self, matrix: torch.Tensor, packed: bool) -> None:
        self._matrix, self._packed = matrix, packed

    @cached_property
    def forward(self) -> torch.Tensor:
        return self._laid_out(self._matrix)

    @cached_property
    def backward(self) -> torch.Tensor:
        return self._laid_out(self._matrix.T)

    def _laid_out(self, matrix: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(matrix, _TYPICAL_ROWS) if self._packed else matrix


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: _Weight, bias: torch.Tensor | None, rows: torch.Tensor) -> torch.Tensor:
        ctx.weight = weight
        return _linear(rows, weight.forward, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        return None, None, _linear(gradients[0], ctx.weight.backward, None)


def _linear(rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


@cache
def _has_onednn() -> bool:
    """The operators are torch's own but not public, so they are tried before they are trusted."""
    rows, matrix = torch.arange(12.0).view(4, 3), torch.arange(6.0).view(3, 2).T
    try:
        return torch.cpu.get_capabilities()["architecture"] == "x86_64" and all(
            torch.equal(_linear(rows, _Weight(matrix, packed).forward, None), rows @ matrix.T)
            for packed in (False, True)
        )
    except (AttributeError, RuntimeError):
        return False
