"""One step of training: a batch's loss, its gradient, and the update."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedDataParallelKwargs
from torch import nn

from lim.backends.device import choose_device
from lim.config.training import TrainingSettings
from lim.errors import LimError
from lim.tasks.trials import Examples
from lim.tasks.vocabulary import PAD
from lim.training.loss import Loss, trust_inputs
from lim.training.optimisers import build_optimisers, update

#: Compiling takes a minute or two, which a run of this many operations repays (a quarter of an hour on an A100).
_REPAYS_COMPILING = 1e17


def start_accelerator(training: TrainingSettings) -> Accelerator:
    AcceleratorState._reset_state(reset_partial_state=True)  # else a process keeps its first run's device
    # The ranks' exchange would otherwise keep a second copy of the gradients.
    exchange = DistributedDataParallelKwargs(gradient_as_bucket_view=True)
    on_host = choose_device().type != "cuda"
    accelerator = Accelerator(cpu=on_host, mixed_precision="no", device_placement=False, kwargs_handlers=[exchange])
    if accelerator.num_processes != training.processes:
        raise LimError(f"training.processes: is {training.processes}, but {accelerator.num_processes} started together")
    return accelerator


class Stepper:
    """A model with its optimisers, on this process's device."""

    def __init__(self, model: Any, training: TrainingSettings, accelerator: Accelerator, uneven: bool = False) -> None:
        if training.gradient_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        self._training, self._accelerator, self._uneven = training, accelerator, uneven
        self.device = accelerator.device if training.processes > 1 else choose_device()
        # Under autocast cuDNN runs a recurrent layer in fp16, in which many of its gradients round to zero.
        recurrent = any(isinstance(module, nn.RNNBase) for module in model.modules())
        self.precision = "fp32" if recurrent else training.precision
        trust_inputs(model)
        self._plain = Loss(model.to(self.device), training.loss_on == "all", uneven).train()
        self._loss = self._shared = accelerator.prepare(self._plain)
        self._weights = list(model.parameters())
        self.optimisers = build_optimisers(model, training)

    def compile_for(self, tokens: int) -> bool:
        """Compile the loss if the settings ask for it, or if they leave it open and so many tokens repay it."""
        wanted = self._training.compile
        if wanted is None:
            operations = 6 * tokens * sum(weight.numel() for weight in self._weights)
            wanted = self.device.type == "cuda" and operations >= _REPAYS_COMPILING and not self._uneven
        if wanted:
            import torch._dynamo

            # A node may have no C compiler, and that must not stop a run that never asked for one.
            torch._dynamo.config.suppress_errors = self._training.compile is None
            self._loss = torch.compile(self._shared, dynamic=False)
        return wanted

    def step(self, batch: Examples, rate_factor: float = 1.0) -> torch.Tensor:
        """Learn from this process's share of the batch. The result's mean over processes is the responses' loss.

        Nothing here waits for the device, so the host queues the next step while this one runs.
        """
        accelerator, training = self._accelerator, self._training
        # Dividing by the whole batch's count makes the gradient the same however the batch is split.
        count = int(batch.scored.sum()) / accelerator.num_processes
        in_prompts = int((batch.prompt[:, 1:] != PAD).sum()) if training.loss_on == "all" else 0
        learned = count + in_prompts / accelerator.num_processes
        parts = np.arange(len(batch.prompt)).reshape(accelerator.num_processes, training.accumulation, -1)
        total = torch.zeros((), device=self.device)
        for number, rows in enumerate(parts[accelerator.process_index], 1):
            with accelerator.no_sync(self._shared) if number < training.accumulation else nullcontext():
                with self._autocast():
                    losses = self._loss(*self._tensors(batch, rows))
                (torch.stack(losses).sum() / learned).backward()
            total += losses[0].detach() / count
        update(self._weights, self.optimisers, training.max_gradient_norm, rate_factor)
        for weight in self._weights:
            # Between ranks, a gradient is a view of the buffer that they exchange.
            weight.grad = None if training.processes == 1 or weight.grad is None else weight.grad.zero_()
        return total

    @torch.no_grad()
    def response_loss(self, examples: Examples) -> float:
        """Without dropout and without learning. Every process finds the same."""
        training, loss = self._training, self._plain.eval()
        size, total = training.batch_size // (training.processes * training.accumulation), 0.0
        for start in range(0, len(examples.prompt), size):
            with self._autocast():
                total += float(loss(*self._tensors(examples, slice(start, start + size)))[0])
        loss.train()
        return total / int(examples.scored.sum())

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.precision == "bf16" else nullcontext()

    def _tensors(self, batch: Examples, rows: np.ndarray | slice) -> list[torch.Tensor]:
        columns = zip((batch.prompt, batch.response, batch.scored), (torch.long, torch.long, torch.bool), strict=True)
        tensors = [torch.tensor(column[rows], dtype=kind) for column, kind in columns]
        if self.device.type == "cuda":  # only a copy from pinned memory lets the host go on
            return [tensor.pin_memory().to(self.device, non_blocking=True) for tensor in tensors]
        return [tensor.to(self.device) for tensor in tensors]
