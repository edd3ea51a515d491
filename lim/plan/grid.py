"""Experiments, multiplied out into the single models that they train."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lim.config.experiments import WITH_SINKS, Experiment
from lim.config.schema import Config
from lim.config.training import DataSettings, ShapeSettings, TrainingSettings
from lim.errors import LimError, unknown
from lim.registry import TASKS, is_decoder_only, may_have_sinks
from lim.tasks.trials import is_completion

MAX_RUNS = 10_000
DEFAULT = "default"
_SECTIONS = ("data", "training", "shape")
#: Each section, key and value that one step of a sweep sets.
Step = list[tuple[str, str, Any]]


@dataclass(frozen=True, eq=False)
class Cell:
    """One model on one task under one condition. It is trained once for each seed."""

    experiment: str
    model: str
    task: str
    condition: str
    data: DataSettings
    shape: ShapeSettings
    training: TrainingSettings
    seeds: tuple[int, ...]
    ablate: bool
    sinks: bool
    #: For each of the experiment's sweeps, what an axis calls it and this cell's value.
    swept: tuple[tuple[str, str], ...]
    only_with_sinks: bool = False

    @property
    def decoder_only(self) -> bool:
        return is_decoder_only(self.shape.family)

    @property
    def apart(self) -> bool:
        """Whether its experiment has figures of its own, in place of a share in the paper's."""
        return bool(self.swept or self.training.snapshots)


def cells(config: Config) -> list[Cell]:
    """The cells of the experiments that run, in the config's order."""
    names = list(dict.fromkeys(config.experiments if config.run is None else config.run))
    for name in names:
        if name not in config.experiments:
            raise LimError(f"run: {unknown('experiment', name, config.experiments)}")
    runs = sum(_size(config.experiments[name], config) for name in names)
    if runs > MAX_RUNS:
        raise LimError(f"experiments: the grid has {runs:,} runs; the limit is {MAX_RUNS:,}")
    found: dict[tuple[str, ...], Cell] = {}
    for name in names:
        try:
            for cell in _expand(name, config):
                other = found.setdefault((name if cell.apart else "", cell.model, cell.task, cell.condition), cell)
                if other is not cell:
                    where = "listed twice" if other.experiment == name else f"also in experiment {other.experiment}"
                    raise LimError(
                        f"{cell.model} on {cell.task} ({cell.condition}) is {where}; "
                        "name a different model, or put what differs under sweep"
                    )
                if cell.apart and not re.fullmatch(r"[A-Za-z0-9_-]{1,60}", name):
                    raise LimError("this name goes into file names, so it may hold only letters, digits, _ and -")
        except LimError as error:
            raise LimError(f"experiments.{name}: {error}") from None
    return list(found.values())


def model_label(name: str, shape: ShapeSettings) -> str:
    """In tables a model's name begins with its family."""
    return name if name.startswith(shape.family) else f"{shape.family}-{name}"


def _size(experiment: Experiment, config: Config) -> int:
    axes = (experiment.models, experiment.tasks, experiment.seeds or config.seeds, *experiment.sweep.values())
    return math.prod(map(len, axes))


def _expand(name: str, config: Config) -> Iterator[Cell]:
    experiment = config.experiments[name]
    sweeps = [[_assignments(keys, value) for value in values] for keys, values in experiment.sweep.items()]
    for model, task, chosen in itertools.product(experiment.models, experiment.tasks, itertools.product(*sweeps)):
        if model not in config.models:
            raise unknown("model", model, config.models)
        if task not in TASKS:
            raise unknown("task", task, TASKS)
        changes = {section: dict(getattr(experiment, section)) for section in _SECTIONS}
        for section, key, value in itertools.chain(*chosen):
            changes[section][key] = value
        data = config.data.changed(changes["data"], "data")
        shape = config.models[model].changed(changes["shape"], "shape")
        training = config.training.changed(changes["training"], "training")
        for section, key, _ in itertools.chain(*chosen):
            if section == "shape" and not shape.uses(key):
                raise LimError(f"sweep key 'shape.{key}' has no effect on the family {shape.family}")
        named = {key: _shown(value) for _, key, value in itertools.chain(*chosen)}
        if data.ordered_share and not is_completion(task):  # always named, since it puts primacy into the data
            named["ordered_share"] = _shown(data.ordered_share)
        if training.loss_on != "response":  # as are these departures from the paper's method
            named["loss_on"] = training.loss_on
        if training.logits == "task" and shape.vocabulary:
            named["logits"], shape = "task", shape.changed({"vocabulary": None})
        training = training.changed({"logits": "all"})  # the shape now says it
        if len(data.lengths) > 1:
            named["shortest_list"] = str(data.shortest_list)
        attends = may_have_sinks(shape.family)
        if experiment.only_with_sinks:
            if not (sweeps and experiment.ablate and attends) or training.snapshots:
                raise LimError(
                    "only_with_sinks needs a sweep of decoder-only models with attention, with ablate and no snapshots"
                )
            named["seeds"] = WITH_SINKS
        yield Cell(
            name,
            model_label(model, shape),
            task,
            ", ".join(f"{key}={value}" for key, value in named.items()) or DEFAULT,
            data,
            shape,
            training,
            experiment.seeds or config.seeds,
            experiment.ablate and attends,
            experiment.sinks and attends,
            tuple(map(_tick, chosen, sweeps)),
            experiment.only_with_sinks,
        )


def _assignments(keys: str, value: Any) -> Step:
    places = [dotted.strip().partition(".") for dotted in keys.split(",")]
    if any(section not in _SECTIONS or not key for section, _, key in places):
        raise LimError(f"sweep key '{keys}' must start with one of data., training. or shape.")
    values = [value] if len(places) == 1 else value
    if not isinstance(values, list | tuple) or len(values) != len(places):
        raise LimError(f"sweep key '{keys}' needs lists of {len(places)} values, not {str(value)[:40]}")
    return [(section, key, one) for (section, _, key), one in zip(places, values, strict=True)]


def _tick(step: Step, sweep: list[Step]) -> tuple[str, str]:
    """A step's name on an axis: its first key and value, or all of them where the first is not enough."""
    shown = step[:1] if len({_shown(other[0][2]) for other in sweep}) == len(sweep) else step
    return ", ".join(key for _, key, _ in shown), ", ".join(_shown(value) for _, _, value in shown)


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{' '.join(map(_shown, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
