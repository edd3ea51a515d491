"""One step of training: the loss on a batch's responses, its gradient, and the update."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import nn

from lim.config.training import TrainingSettings
from lim.tasks.trials import Examples
from lim.tasks.vocabulary import END, PAD
from lim.training.optimisers import build_optimisers

_IGNORED = -100


class ResponseLoss(nn.Module):
    """The summed cross-entropy of a response's scored tokens. Logits are computed for the response only."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, prompt: torch.Tensor, response: torch.Tensor, scored: torch.Tensor) -> torch.Tensor:
        # Padding lies on the right, where no scored token can see it, so no attention mask is needed.
        # Any token can stand there, and the pad token would make transformers warn of the missing mask.
        config, given = self.model.config, response.masked_fill(response == PAD, END)[:, :-1]
        if config.is_encoder_decoder:
            given = nn.functional.pad(given, (1, 0), value=config.decoder_start_token_id)
            logits = self.model(input_ids=prompt, decoder_input_ids=given, use_cache=False).logits
        else:
            tokens = torch.cat([prompt, given], dim=1)
            logits = self.model(input_ids=tokens, logits_to_keep=response.shape[1], use_cache=False).logits
        labels = response.masked_fill(~scored, _IGNORED)
        return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")


class Stepper:
    """A model with its optimisers, on this process's device."""

    def __init__(self, model: Any, training: TrainingSettings, accelerator: Accelerator) -> None:
        if training.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self._training, self._accelerator = training, accelerator
        self._loss = accelerator.prepare(ResponseLoss(model).train())
        self._weights = list(model.parameters())
        self.optimisers = build_optimisers(model, training)

    def step(self, batch: Examples, rate_factor: float = 1.0) -> torch.Tensor:
        """Learn from this process's share of the whole batch. The mean over processes of the result is the loss."""
        accelerator, training = self._accelerator, self._training
        # Dividing by the whole batch's count makes the gradient the same however the batch is split.
        count = int(batch.scored.sum()) / accelerator.num_processes
        parts = np.arange(len(batch.prompt)).reshape(accelerator.num_processes, training.accumulation, -1)
        total = torch.zeros((), device=accelerator.device)
        for number, rows in enumerate(parts[accelerator.process_index], 1):
            with accelerator.no_sync(self._loss) if number < training.accumulation else nullcontext():
                loss = self._loss(*self._tensors(batch, rows)) / count
                loss.backward()
            total += loss.detach()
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
    def loss_on(self, examples: Examples) -> float:
        """Without dropout and without learning. Every process finds the same."""
        training, loss = self._training, self._accelerator.unwrap_model(self._loss).eval()
        size, total = training.batch_size // (training.processes * training.accumulation), 0.0
        for start in range(0, len(examples.prompt), size):
            total += float(loss(*self._tensors(examples, slice(start, start + size))))
        loss.train()
        return total / int(examples.scored.sum())

    def _tensors(self, batch: Examples, rows: np.ndarray | slice) -> list[torch.Tensor]:
        columns = zip((batch.prompt, batch.response, batch.scored), (torch.long, torch.long, torch.bool), strict=True)
        return [torch.tensor(column[rows], dtype=kind, device=self._accelerator.device) for column, kind in columns]
