"""Finding out, on a few tokens, whether a model can be profiled and how quickly. No family is known by name."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from lim.backends.device import device_of, is_out_of_memory
from lim.errors import UnsuitableError
from lim.instruments.conductance.input_path import InputPath
from lim.instruments.conductance.passes import Passes
from lim.instruments.conductance.quadrature import captum_rule, completed
from lim.instruments.conductance.reference import captum_integral, last_logits
from lim.models.blocks import LINEAR, find_blocks, hidden_state
from lim.texts.windows import Window

#: The shorter sample is padded, as most windows of a batch are.
_LONG, _SHORT, _STEPS = 5, 3, 2


def require_path(model: Any) -> None:
    """Refuse a model whose prediction is not a function of its word embeddings, passed from block to block."""
    path, kind = _sample(model, _LONG), f"architecture {model.config.model_type}"
    ids, blocks = torch.tensor([path.window.ids], device=device_of(model)), find_blocks(model)
    if _tables_of_tokens(model, ids) > 1:
        raise UnsuitableError(f"{kind} gives its layers embeddings of their own, so no layer carries a whole token")
    shapes = list[tuple[int, ...]]()
    with ExitStack() as hooks, torch.no_grad():
        for block in blocks:
            hooks.enter_context(block.register_forward_hook(lambda _, __, out: shapes.append(hidden_state(out).shape)))
        own = model(input_ids=ids, use_cache=False).logits[:, -1].float()
        if [tuple(shape[:-1]) for shape in shapes] != [(1, _LONG)] * len(blocks):
            raise UnsuitableError(f"{kind} does not pass one state for each token through each of its blocks once")
        if not _attempt(lambda: _near(last_logits(model, path.end[None]), own, model)):
            raise UnsuitableError(f"{kind} does not predict the same from embeddings as from tokens")


@torch.no_grad()
def _tables_of_tokens(model: Any, ids: torch.Tensor) -> int:
    """How many embedding tables are given the tokens and read them. Some of positions take only their number."""
    found: dict[torch.nn.Module, list[torch.Tensor]] = {}

    def looked_up(table: torch.nn.Module, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        if inputs and isinstance(inputs[0], torch.Tensor) and inputs[0].tolist() == given.tolist():
            found.setdefault(table, []).append(output.clone())

    with ExitStack() as hooks:
        for table in (module for module in model.modules() if isinstance(module, torch.nn.Embedding)):
            hooks.enter_context(table.register_forward_hook(looked_up))
        for given in (ids, ids.flip(1)):
            model(input_ids=given, use_cache=False)
    return sum(not torch.equal(outputs[0], outputs[-1]) for outputs in found.values())


def one_pass(model: Any) -> Passes | None:
    """The quickest passes that give Captum's values in the first, a middle and the last layer; None if none do."""
    blocks = find_blocks(model)
    layers = sorted({0, len(blocks) // 2, len(blocks) - 1})
    expected = captum_integral(model, _sample(model, _SHORT), _STEPS, 64, layers).units

    @cache
    def rounding() -> float:
        """How far Captum's own values move when the input's last bits do. Pythia magnifies that ten thousand times."""
        path, bit = _sample(model, _SHORT), torch.finfo(model.dtype).eps
        nudged = replace(path, start=path.start * (1 + bit), end=path.end * (1 - bit))
        return float(_distance(captum_integral(model, nudged, _STEPS, 64, layers).units, expected).max())

    def agrees(passes: Passes) -> bool:
        paths = [_sample(model, _LONG), _sample(model, _SHORT)]
        passes.end_logits(paths)
        rule = captum_rule(_STEPS, 1)
        units = completed(rule, lambda alphas: passes.evaluate([(paths[0], 1), *((paths[1], a) for a in alphas)])[1:])
        found = units.units[layers]
        return _near(found, expected, model) or bool(_distance(found, expected).max() <= min(0.1, 10 * rounding()))

    plain = Passes(model, blocks)
    spared = _attempt(partial(_last_only, model, blocks[-1])) or ()
    choices = (replace(plain, few_rows=True, last_only=spared), replace(plain, few_rows=True), plain)
    return next((passes for passes in choices if _attempt(partial(agrees, passes))), None)


def _last_only(model: Any, block: torch.nn.Module) -> tuple[torch.nn.Module, ...]:
    """The block's linear layers whose output has a gradient at the last position, and at no other."""
    outputs: dict[torch.nn.Module, list[torch.Tensor]] = {}
    with ExitStack() as hooks, torch.enable_grad():
        for layer in (module for module in block.modules() if type(module) in LINEAR):
            hooks.enter_context(
                layer.register_forward_hook(lambda own, _, out: outputs.setdefault(own, []).append(out))
            )
        logit = last_logits(model, _sample(model, _LONG).end[None].requires_grad_()).max()
        once = {layer: out for layer, (out, *more) in outputs.items() if not more and out.requires_grad}
        gradients = torch.autograd.grad(logit, list(once.values()), materialize_grads=True)
    return tuple(
        layer
        for layer, gradient in zip(once, gradients, strict=True)
        if gradient.shape[:-1] == (1, _LONG) and (gradient[0].abs().sum(-1) > 0).tolist() == [0] * (_LONG - 1) + [1]
    )


@torch.no_grad()
def _sample(model: Any, length: int) -> InputPath:
    """From some ordinary tokens to others, which keeps clear of a zero baseline's roughness."""
    embed = model.get_input_embeddings()
    size = model.config.get_text_config().vocab_size
    ids = [[(size // 5 + 7 * place + shift) % size for place in range(length)] for shift in (3, 0)]
    start, end = embed(torch.tensor(ids, device=device_of(model)))
    return InputPath(Window(0, (), tuple(ids[1]), (1,) * length), start, end)


def _near(values: torch.Tensor, reference: torch.Tensor, model: Any) -> bool:
    """Within what the model's precision allows."""
    return bool(_distance(values, reference).max() <= max(1e-3, 30 * torch.finfo(model.dtype).eps))


def _distance(values: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """Relative L1, along the first axis."""
    values, reference = (tensor.cpu().nan_to_num(0, 0, 0).flatten(1) for tensor in (values, reference))
    return (values - reference).abs().sum(1) / reference.abs().sum(1).clamp(min=1e-30)


def _attempt(work: Callable[[], Any]) -> Any:
    """None where the model's code does not go along, which it shows by errors of every kind."""
    try:
        return work()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return None
