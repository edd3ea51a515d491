"""One step of training: a batch's loss, its gradient, and the update."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn

from lim.config.training import TrainingSettings
from lim.tasks.trials import Examples
from lim.tasks.vocabulary import PAD
from lim.training.loss import Loss
from lim.training.optimisers import build_optimisers


class Stepper:
    """A model with its optimisers, on this process's device."""

    def __init__(self, model: Any, training: TrainingSettings, accelerator: Accelerator, uneven: bool = False) -> None:
        if training.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self._training, self._accelerator = training, accelerator
        self._loss = accelerator.prepare(Loss(model, training.loss_on == "all", uneven).train())
        self._weights = list(model.parameters())
        self.optimisers = build_optimisers(model, training)

    def step(self, batch: Examples, rate_factor: float = 1.0) -> torch.Tensor:
        """Learn from this process's share of the batch. The result's mean over processes is the responses' loss."""
        accelerator, training = self._accelerator, self._training
        # Dividing by the whole batch's count makes the gradient the same however the batch is split.
        count = int(batch.scored.sum()) / accelerator.num_processes
        in_prompts = int((batch.prompt[:, 1:] != PAD).sum()) if training.loss_on == "all" else 0
        learned = count + in_prompts / accelerator.num_processes
        parts = np.arange(len(batch.prompt)).reshape(accelerator.num_processes, training.accumulation, -1)
        total = torch.zeros((), device=accelerator.device)
        for number, rows in enumerate(parts[accelerator.process_index], 1):
            with accelerator.no_sync(self._loss) if number < training.accumulation else nullcontext():
                losses = self._loss(*self._tensors(batch, rows))
                (torch.stack(losses).sum() / learned).backward()
            total += losses[0].detach() / count
        if training.max_gradient_norm is not None:
            nn.utils.clip_grad_norm_(self._weights, training.max_gradient_norm, foreach=True)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate_factor
            optimiser.step()
        for weight in self._weights:
            weight.grad = None
        return total

    @torch.no_grad()
    def response_loss(self, examples: Examples) -> float:
        """Without dropout and without learning. Every process finds the same."""
        training, loss = self._training, self._accelerator.unwrap_model(self._loss).eval()
        size, total = training.batch_size // (training.processes * training.accumulation), 0.0
        for start in range(0, len(examples.prompt), size):
            total += float(loss(*self._tensors(examples, slice(start, start + size)))[0])
        loss.train()
        return total / int(examples.scored.sum())

    def _tensors(self, batch: Examples, rows: np.ndarray | slice) -> list[torch.Tensor]:
        columns = zip((batch.prompt, batch.response, batch.scored), (torch.long, torch.long, torch.bool), strict=True)
        return [torch.tensor(column[rows], dtype=kind, device=self._accelerator.device) for column, kind in columns]
