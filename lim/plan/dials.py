"""Experiments with figures of their own: a sweep is a dial, and snapshots show emergence."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from lim.config.schema import Config
from lim.plan.grid import Cell, cells
from lim.plan.node import Node
from lim.plan.outputs import Study, figure, own_or, table
from lim.plan.trained import by_stage, trained_nodes

_STAGES = ("evaluate", "sinks", "mask", "ablate")
_SELECTED = "Seeds that formed no sink are left out, unless none did."


def dial_study(config: Config) -> Study:
    study = Study()
    for name, chosen in groupby((cell for cell in cells(config) if cell.apart), key=lambda cell: cell.experiment):
        _add(study, name, list(chosen), config)
    return study


def _add(study: Study, name: str, chosen: Sequence[Cell], config: Config) -> None:
    runs = [trained_nodes(cell, seed, config) for cell in chosen for seed in cell.seeds]
    experiment = config.experiments[name]
    note = " ".join(filter(None, [experiment.note, _SELECTED * experiment.only_with_sinks]))

    def derive(title: str, function: str, stages: Sequence[str], **arguments: Any) -> Node:
        file, _, called = function.partition(":")
        module = own_or(f"lim.measures.memory.{file}", f"lim.studies.memory.{file}")
        return table(config.name, title, f"{module}:{called}", by_stage(runs, stages), **arguments)

    def show(plot: str, caption: str, **tables: Node) -> None:
        module = own_or(f"lim.plots.{plot}", f"lim.studies.memory.figures.{plot}")
        study.figures.append(figure(config.name, f"{plot}_{name}", caption, tables, module, experiment=name, note=note))

    study.others.append(derive(f"runs_{name}", "statistics:run_summary", ["train", *_STAGES]))
    study.claims.append(derive(f"claims_{name}", "claims:experiment_claims", _STAGES, experiment=name))
    if chosen[0].swept:
        keys = " and ".join(key for key, _ in chosen[0].swept)
        points = derive(f"dial_{name}", "dials:dial_table", _STAGES)
        show("dial", f"Recall, and where it begins, at each value of {keys}.", points=points)
    if any(cell.training.snapshots for cell in chosen):
        points = derive(f"emergence_{name}", "emergence:emergence_table", ["emergence"])
        show("emergence", "Recall, primacy, recency, sinks and layer profiles as training goes on.", points=points)
        if chosen[0].swept and {cell.task for cell in chosen} <= {"combined", "completion_combined"}:
            show("depth", "Recall and the depth of the U as training goes on, by scoring and decoding.", points=points)
        profiled = any(cell.shape.family in ("gpt2", "llama") and cell.shape.layers > 1 for cell in chosen)
        if profiled and config.emergence.profiled_lists:
            show("list_profiles", "What each layer draws from each item, before and after training.", points=points)
