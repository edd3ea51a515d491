"""Choosing the device, and living within its memory."""

import gc
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from lim.errors import LimError

T = TypeVar("T")


def choose_device(name: str = "auto") -> torch.device:
    """The named device; "auto" is the GPU when there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise LimError(f"device '{name}' cannot be used: {str(error).splitlines()[0][:160]}") from None


def in_batches(total: int, size: int, work: Callable[[slice], T]) -> Iterator[T]:
    """Yield `work(rows)` for consecutive slices of `range(total)`, halving `size` whenever memory runs out."""
    start = 0
    while start < total:
        rows = slice(start, min(start + size, total))
        try:
            result = work(rows)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            size = (rows.stop - start) // 2
        else:
            start = rows.stop
            yield result
            continue
        if size == 0:
            raise LimError("out of memory even with a batch of one; use a smaller model, input or precision")
        gc.collect()  # only now has the traceback let go of the batch's tensors
        torch.cuda.empty_cache()


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)
