"""One forward and one backward pass give every block's output, and the logit's gradient there."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate.utils import align_module_device
from torch.nn.utils.rnn import pad_sequence

from lim.instruments.conductance.input_path import InputPath
from lim.models.blocks import hidden_state, replaced_forward, with_hidden_state


@dataclass(frozen=True, eq=False)
class Point:
    """The model at one node of a path. Tensors are (layers, tokens, width), in float32."""

    alpha: float
    logit: float
    states: torch.Tensor
    gradients: torch.Tensor


@dataclass(frozen=True, eq=False)
class Passes:
    """A model, and the work that it can do without. `structure.one_pass` finds that out."""

    model: Any
    blocks: Any
    #: Whether the unembedding computes the targets' rows alone. What the model does to its logits still applies.
    few_rows: bool = False
    #: Linear layers of the last block whose output matters only at the last position.
    last_only: tuple[torch.nn.Module, ...] = ()

    def evaluate(self, nodes: Sequence[tuple[InputPath, float]]) -> list[Point]:
        """Run nodes of any paths as one batch. A path's first node ever must be at alpha 1: it sets the target.

        The last block's states are right only at the last position. Elsewhere its gradient is zero.
        """
        paths = [path for path, _ in nodes]
        states: list[torch.Tensor] = []

        def keep(_block: Any, _inputs: Any, output: Any) -> Any:
            # Gradients start at the first block's output, so nothing is recorded or run backward before it.
            states.append(hidden_state(output) if states else hidden_state(output).detach().requires_grad_())
            return with_hidden_state(output, states[-1].clone())  # the model may go on in place

        with ExitStack() as hooks, torch.enable_grad():
            for block in self.blocks:
                hooks.enter_context(block.register_forward_hook(keep))
            every = self._logits([path.at(alpha) for path, alpha in nodes], paths)
            logits = every[torch.arange(len(nodes)), torch.arange(len(nodes))]
            gradients = torch.autograd.grad(logits.sum(), states)

        def own(layers: Sequence[torch.Tensor], row: int) -> torch.Tensor:
            home = paths[row].end.device  # the layers of a large model lie on several cards
            return torch.stack([layer.detach()[row, : len(paths[row])].to(home) for layer in layers]).float()

        return [
            Point(alpha, logit, own(states, row), own(gradients, row))
            for row, ((_, alpha), logit) in enumerate(zip(nodes, logits.tolist(), strict=True))
        ]

    @torch.no_grad()
    def end_logits(self, paths: Sequence[InputPath]) -> list[tuple[float, float]]:
        """Give each path its target, and return that logit at the baseline and at the input."""
        logits = self._logits([*(path.end for path in paths), *(path.start for path in paths)], paths).tolist()
        return [(logits[len(paths) + row][row], logits[row][row]) for row in range(len(paths))]

    def _logits(self, inputs: list[torch.Tensor], paths: Sequence[InputPath]) -> torch.Tensor:
        """(inputs, paths): each path's target logit after each input. The first inputs are those paths' own.

        Padding goes on the right, where a causal model cannot see it and no position shifts.
        """
        # Indices on the host serve a tensor on any device.
        rows, last = torch.arange(len(inputs)), torch.tensor([len(embeddings) - 1 for embeddings in inputs])
        head = self.model.get_output_embeddings()
        with ExitStack() as shortcuts:
            for module in self.last_only:
                shortcuts.enter_context(_only_at(module, rows, last))
            if self.few_rows:
                shortcuts.enter_context(replaced_forward(head, partial(_rows, head, head.forward, paths, (rows, last))))
            logits = self.model(inputs_embeds=pad_sequence(inputs, batch_first=True), use_cache=False).logits
        if self.few_rows:
            return logits[:, 0].float()
        return logits[rows, last][:, _targets(paths, lambda new: logits[rows, last][new])].float()


def _targets(paths: Sequence[InputPath], logits_of: Any) -> list[Any]:
    """A path that has no target yet takes the token that its first row predicts."""
    if new := sorted({paths.index(path) for path in paths if path.target is None}):
        for row, target in zip(new, logits_of(new).argmax(-1).tolist(), strict=True):
            paths[row].target = target
    return [path.target for path in paths]


def _rows(head: Any, whole: Any, paths: Sequence[InputPath], ends: Any, states: torch.Tensor) -> torch.Tensor:
    """The unembedding of the targets at each input's last token, in float32: (inputs, 1, paths)."""
    final = states[ends]
    targets = _targets(paths, lambda new: whole(final.detach()[new]))
    with align_module_device(head):  # fetches weights that are offloaded
        logits = final.float() @ head.weight[targets].to(final.device).float().T
        return (logits if head.bias is None else logits + head.bias[targets].to(final.device).float())[:, None]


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
