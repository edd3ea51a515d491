"""The second opinion, which needs no integral: what the answer's own tokens still decide after each layer."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from lim.instruments.trace.tail import Tail
from lim.models.blocks import hidden_state, replaced_forward, with_hidden_state


@torch.no_grad()
def patching_effects(tail: Tail) -> list[float]:
    """How far the logit difference moves when one layer's states at the other answer become those of the right one."""
    rows = slice(tail.pair.answer.start - tail.first, tail.pair.answer.stop - tail.first)
    right = [hidden_state(output)[:, rows].clone() for output in _outputs(tail, tail.end)[0]]
    outputs, baseline = _outputs(tail, tail.start)
    effects = []
    with ExitStack() as replayed:  # the blocks up to the patch give what they gave before, and do not run
        for block, output, states in zip(tail.blocks, outputs, right, strict=True):
            hidden_state(output)[:, rows] = states
            replayed.enter_context(replaced_forward(block, partial(lambda own, *_, **__: own, output)))
            effects.append(tail.difference(tail.start.clone()).item() - baseline)
    return effects


def _outputs(tail: Tail, embeddings: torch.Tensor) -> tuple[list[Any], float]:
    outputs: list[Any] = []

    def keep(_block: Any, _inputs: Any, output: Any) -> None:
        outputs.append(with_hidden_state(output, hidden_state(output).clone()))

    with ExitStack() as hooks:
        for block in tail.blocks:
            hooks.enter_context(block.register_forward_hook(keep))
        return outputs, tail.difference(embeddings.clone()).item()
