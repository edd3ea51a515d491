"""The optimisers and their learning-rate schedule."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import nn

from lim.config.training import TrainingSettings

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.95


class Muon(torch.optim.Optimizer):
    """`torch.optim.Muon` with `adjust_lr_fn="match_rms_adamw"`, made quick for small models.

    A group holds matrices of one shape, up to transposition, and orthogonalises them as one batch.
    On a CPU it works in fp32, since most processors only emulate bf16.
    """

    def __init__(self, matrices: list[nn.Parameter], lr: float, weight_decay: float) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[_wide(matrix).shape].append(matrix)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            gradients = torch.stack([_wide(matrix.grad) for matrix in matrices])
            state = self.state[matrices[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradients)
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalised(gradients.lerp_(state["momentum"], _MOMENTUM))
            size = 0.2 * math.sqrt(updates.shape[-1])
            for matrix, update in zip(matrices, updates, strict=True):
                _wide(matrix).mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"] * size)


def _wide(matrix: Any) -> torch.Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps, which bring all singular values near 1."""
    a, b, c = _NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def build_optimisers(model: Any, training: TrainingSettings) -> list[torch.optim.Optimizer]:
    """AdamW for embeddings, gains, biases and convolutions, and the chosen optimiser for the blocks' matrices.

    Each group's `peak` is the learning rate that the schedule scales.
    """
    tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
    tables.add((model.get_output_embeddings() or model.lm_head).weight)
    # A state-space model's A_log holds rates of forgetting, and multiplies nothing.
    gains = [weight for name, weight in model.named_parameters() if weight.ndim != 2 or name.endswith(".A_log")]
    others = tables | set(gains)
    matrices = [weight for weight in model.parameters() if weight not in others]
    rate = training.embedding_learning_rate or training.learning_rate
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in model.parameters() if weight in tables], "lr": rate},
        {"params": gains, "lr": rate, "weight_decay": 0.0},
    ]
    optimisers: list[torch.optim.Optimizer] = []
    if training.optimiser == "muon":
        optimisers.append(Muon(matrices, training.learning_rate, training.weight_decay))
    else:
        groups.append({"params": matrices, "lr": training.learning_rate})
    fused = next(model.parameters()).device.type in ("cpu", "cuda", "mps")
    optimisers.append(torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=training.weight_decay, fused=fused))
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["peak"] = group["lr"]
    return optimisers


def update(weights: list[Any], optimisers: list[Any], max_norm: float | None, factor: float) -> None:
    """Clip the gradient, and take a step at this share of the peak learning rate."""
    if max_norm is not None:
        together = True if weights[0].device.type == "cpu" else None  # torch's own choice there is a slow loop
        nn.utils.clip_grad_norm_(weights, max_norm, foreach=together)
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * factor
        optimiser.step()


def rate_factor(step: int, total: int, training: TrainingSettings) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    if step < training.warmup_steps:
        return (step + 1) / training.warmup_steps
    falling = training.decay_share * (total - training.warmup_steps)
    left = min(1.0, (total - step) / falling) if falling else 1.0
    return left if training.decay == "linear" else (1 - math.cos(math.pi * left)) / 2
