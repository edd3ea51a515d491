"""Conductance by Captum itself: the reference, and the way for a model that one pass does not suit."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from lim.instruments.conductance.input_path import InputPath
from lim.instruments.conductance.quadrature import Integral
from lim.models.blocks import find_blocks, hidden_state, with_hidden_state


def last_logits(model: Any, embeddings: torch.Tensor) -> torch.Tensor:
    """The model's own logits at the last position: (batch, tokens, width) gives (batch, vocabulary)."""
    only_last = {"logits_to_keep": 1} if "logits_to_keep" in inspect.signature(model.forward).parameters else {}
    own = embeddings.clone()  # some models scale them in place
    logits: torch.Tensor = model(inputs_embeds=own, use_cache=False, **only_last).logits
    return logits[:, -1].float()


def captum_integral(model: Any, path: InputPath, steps: int, batch_tokens: int, only: Sequence[int] = ()) -> Integral:
    """One call of `LayerConductance` for each block, or for `only` those. Sets the path's target."""
    from captum.attr import LayerConductance  # slow to import, and seldom needed

    with torch.no_grad():
        at_baseline, at_input = last_logits(model, torch.stack([path.start, path.end]))
    path.target = int(at_input.argmax())
    # Captum would attribute every member of a block's tuple, so it watches a module that sees only the hidden state.
    tap = torch.nn.Identity()
    method = LayerConductance(lambda embeddings: last_logits(model, embeddings), tap)
    layers, blocks = [], find_blocks(model)
    for block in [blocks[index] for index in only] or blocks:
        with block.register_forward_hook(lambda _, __, output: with_hidden_state(output, tap(hidden_state(output)))):
            units = method.attribute(
                path.end[None],
                path.start[None],
                target=path.target,
                n_steps=steps,
                internal_batch_size=max(2, batch_tokens // len(path)),
            )
        layers.append(units[0].detach().float().to(path.end.device))
    return Integral(torch.stack(layers), float(at_input[path.target] - at_baseline[path.target]), steps + 1)
