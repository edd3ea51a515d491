"""One forward and one backward pass give every block's output, and the logit's gradient there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from accelerate.utils import align_module_device
from torch.nn.utils.rnn import pad_sequence

from lim.instruments.conductance.input_path import InputPath
from lim.models.blocks import find_blocks, hidden_state, with_hidden_state
from lim.models.families import ADAPTERS


@dataclass(frozen=True, eq=False)
class Point:
    """The model at one node of a path. Tensors are (layers, tokens, width), in float32."""

    alpha: float
    logit: float
    states: torch.Tensor
    gradients: torch.Tensor


def evaluate(model: Any, nodes: Sequence[tuple[InputPath, float]]) -> list[Point]:
    """Run nodes of any paths as one batch. A path's first node ever must be at alpha 1: it sets the target.

    The last block's states are right only at the last position. Elsewhere its gradient is zero.
    """
    paths = [path for path, _ in nodes]
    blocks = find_blocks(model)
    states: list[torch.Tensor] = []

    def keep(_block: Any, _inputs: Any, output: Any) -> Any:
        # Gradients start at the first block's output, so nothing is recorded or run backward before it.
        states.append(hidden_state(output) if states else hidden_state(output).detach().requires_grad_())
        return with_hidden_state(output, states[-1])

    with ExitStack() as hooks, torch.enable_grad():
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(keep))
        logits = _target_logits(model, paths, final_states(model, blocks, [path.at(alpha) for path, alpha in nodes]))
        gradients = torch.autograd.grad(logits.sum(), states)

    def own(layers: Sequence[torch.Tensor], row: int) -> torch.Tensor:
        home = paths[row].end.device  # the layers of a large model lie on several cards
        return torch.stack([layer.detach()[row, : len(paths[row])].to(home) for layer in layers]).float()

    return [
        Point(alpha, logit, own(states, row), own(gradients, row))
        for row, ((_, alpha), logit) in enumerate(zip(nodes, logits.tolist(), strict=True))
    ]


@torch.no_grad()
def end_logits(model: Any, paths: Sequence[InputPath]) -> list[tuple[float, float]]:
    """Give each path its target, and return that logit at the baseline and at the input."""
    # Windows with their special tokens in the same places have the same baseline, which runs once.
    layouts = [
        tuple(id_ if at == 0 else -1 for id_, at in zip(p.window.ids, p.window.positions, strict=True)) for p in paths
    ]
    starts = {layout: path.start for layout, path in zip(layouts, paths, strict=True)}
    final = final_states(model, find_blocks(model), [*starts.values(), *(path.end for path in paths)])
    at_input = _target_logits(model, paths, final[len(starts) :])
    at_baseline = _target_logits(model, paths, final[[list(starts).index(layout) for layout in layouts]])
    return list(zip(at_baseline.tolist(), at_input.tolist(), strict=True))


def final_states(model: Any, blocks: Any, inputs: list[torch.Tensor]) -> torch.Tensor:
    """What the unembedding reads at each input's last token: (inputs, width).

    Padding goes on the right, where a causal model cannot see it and no position shifts.
    """
    # Indices on the host serve a tensor on any device.
    rows, last = torch.arange(len(inputs)), torch.tensor([len(embeddings) - 1 for embeddings in inputs])
    with ExitStack() as shortcuts:
        for name in ADAPTERS[model.config.model_type].position_wise:
            shortcuts.enter_context(_only_at(blocks[-1].get_submodule(name), rows, last))
        output = model.base_model(inputs_embeds=pad_sequence(inputs, batch_first=True), use_cache=False)
    return output[0][rows, last]


def _target_logits(model: Any, paths: Sequence[InputPath], final: torch.Tensor) -> torch.Tensor:
    """Each path's target logit, from that one row of the unembedding and in float32."""
    head = model.get_output_embeddings()
    if new := sorted({paths.index(path) for path in paths if path.target is None}):
        for row, target in zip(new, head(final.detach()[new]).argmax(-1).tolist(), strict=True):
            paths[row].target = target
    targets = [path.target for path in paths]
    with align_module_device(head):  # fetches weights that are offloaded
        logits = (final.float() * head.weight[targets].to(final.device).float()).sum(-1)
        return logits if head.bias is None else logits + head.bias[targets].to(final.device).float()


@contextmanager
def _only_at(module: torch.nn.Module, rows: torch.Tensor, last: torch.Tensor) -> Iterator[None]:
    """Run a position-wise module at one position of each row; its output elsewhere is zero."""
    shapes = []

    def gather(_module: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        shapes.append(inputs[0].shape[:2])
        return (inputs[0][rows, last][:, None], *inputs[1:])

    def scatter(_module: Any, _inputs: Any, output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(*shapes.pop(), output.shape[-1]).index_put((rows, last), output[:, 0])

    with module.register_forward_pre_hook(gather), module.register_forward_hook(scatter):
        yield
