"""Conductance along the path from the other answer to the right one.

A node of a long prompt takes up to gigabytes. So, unlike a profile's rule, this one goes along the path once, and lets
go of each node that it has passed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from lim.instruments.conductance.quadrature import relative
from lim.instruments.trace.tail import Place, Point

_FIRST_INTERVALS = 4


@dataclass(frozen=True)
class Sums:
    #: For a "state", the conductance of each token; for "heads", that of each unit.
    conductance: dict[Place, torch.Tensor]
    #: The logit difference with the right answer in the prompt, and how much of that the answer makes.
    difference: float
    delta: float
    nodes: int
    completeness_error: float


def integrate(evaluate: Callable[[float], Point], steps: int, tolerance: float, held: int) -> Sums:
    """Trapezoids, none narrower than 1 / `steps`. At most `held` nodes wait; one that was dropped is run again.

    An interval is halved while its error would take any layer's errors beyond the tolerance, in their sum or in their
    root sum of squares.
    """
    waiting, left = {1.0: evaluate(1.0)}, evaluate(0.0)
    difference, delta = waiting[1.0].difference, waiting[1.0].difference - left.difference
    allowed, first = tolerance * abs(delta), min(steps, _FIRST_INTERVALS)
    ends, errors, nodes = [1 - step / first for step in range(first)], torch.zeros(1), 1
    total: dict[Place, torch.Tensor] = {}
    while ends:
        if ends[-1] not in waiting:
            for far in sorted(waiting)[held - 1 :]:
                del waiting[far]
            waiting[ends[-1]] = evaluate(ends[-1])
        piece, gaps = _trapezoid(left, waiting[ends[-1]])
        width = ends[-1] - left.alpha
        rough = gaps.abs().max() > allowed * math.sqrt(width)
        adds_up = (errors + gaps).abs().max() > max(allowed, errors.abs().max().item())
        if (rough or adds_up) and width * steps >= 2:
            ends.append(left.alpha + width / 2)
        else:
            total = {place: total.get(place, 0) + sums for place, sums in piece.items()}
            left, errors, nodes = waiting.pop(ends.pop()), errors + gaps, nodes + 1
    return Sums(total, difference, delta, nodes, relative(errors.abs().max().item(), delta))


def _trapezoid(left: Point, right: Point) -> tuple[dict[Place, torch.Tensor], torch.Tensor]:
    """An interval's conductance, and how far each layer's sum is from the change across it."""
    piece = {}
    for place, gradient in left.gradients.items():
        products = (right.values[place] - left.values[place]).mul_(gradient + right.gradients[place])
        piece[place] = products.sum(1 if place[0] == "state" else 0).cpu().double() / 2
    sums = torch.stack([piece[place].sum() for place in sorted(piece) if place[0] == "state"])
    return piece, sums - (right.difference - left.difference)
