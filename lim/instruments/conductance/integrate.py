"""The conductance of every layer in a set of windows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from lim.backends.device import device_of, in_batches
from lim.backends.kernels import fused_activations, quick_products
from lim.config.profiles import RuleSettings
from lim.instruments.conductance.input_path import InputPath
from lim.instruments.conductance.passes import Point, end_logits, evaluate
from lim.instruments.conductance.quadrature import HELD_INTERVALS, Integral, Rule, adaptive_rule, captum_rule
from lim.instruments.conductance.reference import captum_integral
from lim.models.blocks import find_blocks
from lim.models.families import ADAPTERS


@dataclass(eq=False)
class _Running:
    path: InputPath
    rule: Rule
    wanted: Sequence[float]


def rule_in_use(model: Any, settings: RuleSettings) -> RuleSettings:
    """The settings as they apply: an architecture without an adapter goes through Captum, and so takes its rule."""
    if model.config.model_type in ADAPTERS:
        return settings
    return settings.changed({"rule": "captum", "engine": "captum"})


@contextmanager
def tuned(model: Any, settings: RuleSettings) -> Iterator[None]:
    """The one-pass engine's quicker kernels. Entered around many calls of `integrate`, they are set up only once."""
    settings = rule_in_use(model, settings)
    with ExitStack() as kernels:
        if settings.engine != "captum":  # the reference runs the model as it is
            kernels.enter_context(fused_activations(model))
        if settings.rule != "captum":  # a rough path would magnify their other rounding beyond 1e-4 of Captum's values
            kernels.enter_context(quick_products(model))
        yield


def integrate(
    model: Any, paths: Sequence[InputPath], settings: RuleSettings, doubled: bool = False
) -> Iterator[tuple[InputPath, Integral]]:
    """Yield each path's integral as it is finished, and set its target. The model must be `borrowed`."""
    settings = rule_in_use(model, settings)
    steps = settings.intervals * (2 if doubled else 1)
    if settings.engine == "captum":
        yield from ((path, captum_integral(model, path, steps, batch_tokens(model))) for path in paths)
        return
    paths = sorted(paths, key=len, reverse=True)  # neighbours share batches, so little is padding
    with tuned(model, settings):
        if settings.rule == "captum":
            size = max(1, batch_tokens(model) // len(paths[0]))
            ends = in_batches(len(paths), size, lambda rows: end_logits(model, paths[rows]))
            rules = [captum_rule(steps, end - start) for batch in ends for start, end in batch]
        else:
            rules = [adaptive_rule(settings.intervals, settings.tolerance, doubled) for _ in paths]
        yield from _run_together(model, [_Running(p, rule, next(rule)) for p, rule in zip(paths, rules, strict=True)])


def batch_tokens(model: Any) -> int:
    """Tokens in a batch. A processor is at full speed with a few hundred; memory that runs out halves it."""
    return 768 if device_of(model).type == "cpu" else 8192


def _run_together(model: Any, waiting: list[_Running]) -> Iterator[tuple[InputPath, Integral]]:
    """Advance several rules at once: as many as it takes to fill a batch, and as memory allows."""
    budget, most = batch_tokens(model), _most_at_once(model, waiting[0].path)
    running: list[_Running] = []
    while waiting or running:
        while waiting and len(running) < most and sum(len(r.path) * len(r.wanted) for r in running) < 0.8 * budget:
            running.append(waiting.pop(0))
        points = _evaluate_all(model, [(one.path, alpha) for one in running for alpha in one.wanted], budget)
        for one in list(running):
            answer, points = points[: len(one.wanted)], points[len(one.wanted) :]
            try:
                one.wanted = one.rule.send(answer)
            except StopIteration as finished:
                running.remove(one)
                yield one.path, finished.value


def _evaluate_all(model: Any, nodes: list[tuple[InputPath, float]], budget: int) -> list[Point]:
    batches = -(-len(nodes) * len(nodes[0][0]) // budget)
    size = -(-len(nodes) // batches)  # equal batches: a small last one would run slowly
    return [
        point for batch in in_batches(len(nodes), size, lambda rows: evaluate(model, nodes[rows])) for point in batch
    ]


def _most_at_once(model: Any, longest: InputPath) -> int:
    """How many windows fit in memory if each holds all the nodes that it may."""
    per_window = (HELD_INTERVALS + 1) * 2 * len(find_blocks(model)) * longest.end.numel() * 4
    memory = torch.cuda.mem_get_info(longest.end.device)[0] // 3 if longest.end.is_cuda else 2**30
    return max(1, memory // per_window)
