"""Tasks and model families by name. A new one is a module and a line here.

Modules are named by string, so that planning imports no torch.
"""

from importlib import import_module
from types import ModuleType

from lim.errors import unknown

#: See `lim.tasks.trials` for what a task's module holds.
TASKS = {
    "free_recall": "lim.tasks.free_recall",
    "running_span": "lim.tasks.running_span",
    "combined": "lim.tasks.combined",
    "completion_uniform": "lim.tasks.completion_uniform",
    "completion_recency": "lim.tasks.completion_recency",
    "completion_combined": "lim.tasks.completion_combined",
    "mixed": "lim.tasks.mixed",
    "completion_demand": "lim.tasks.completion_demand",
}

#: A family's module holds its class, `MODEL`, and `build(shape, vocabulary, context)`.
FAMILIES = {
    "gpt2": "lim.models.scratch.gpt2",
    "llama": "lim.models.scratch.llama",
    "rnn": "lim.models.scratch.rnn",
    "t5": "lim.models.scratch.t5",
    "variant": "lim.models.scratch.variant",
}
#: The families in which attention sinks are measured and ablated.
DECODER_ONLY = ("gpt2", "llama", "variant")


def load_task(name: str) -> ModuleType:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return import_module(TASKS[name])


def load_family(name: str) -> ModuleType:
    if name not in FAMILIES:
        raise unknown("family", name, FAMILIES)
    return import_module(FAMILIES[name])
