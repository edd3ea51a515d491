"""The figure `u_curve`, and our own claims about the U."""

import math

from lim.config.schema import Config
from lim.errors import LimError, unknown
from lim.plan.grid import Cell, cells, model_label
from lim.plan.node import Node
from lim.plan.outputs import Study, figure, table
from lim.plan.trained import by_stage, trained_nodes

_MODULE = "lim.studies.memory.u_curve"
_CAPTION = "A U by our own recipe, beside what is left when each of its three causes is taken away."


def u_study(config: Config) -> Study:
    if config.u_curve is None:
        return Study()
    for place, name in (("u_curve", config.u_curve), ("u_control", config.u_control)):
        if name is not None and name not in config.experiments:
            raise LimError(f"{place}: {unknown('experiment', name, config.experiments)}")
    grid = cells(config)
    if not (own := [cell for cell in grid if cell.experiment == config.u_curve]):
        return Study()
    if not own[0].swept or {(cell.model, cell.task) for cell in own} != {(own[0].model, "combined")}:
        raise LimError(f"u_curve: the experiment {config.u_curve} must be a sweep of one model on the task combined")
    for cell in (cell for cell in grid if cell.experiment == config.u_control):
        lists = [(one.data.list_length, one.data.pool_size) for one in (cell, own[0])]
        if cell.task != "combined" or cell.data.ordered_share or lists[0] != lists[1]:
            raise LimError(f"u_control: {cell.experiment} must have the task and lists of {config.u_curve}, shuffled")
        own.append(cell)

    def nodes(chosen: list[Cell], *stages: str) -> dict[str, list[Node]]:
        return by_stage([trained_nodes(cell, seed, config) for cell in chosen for seed in cell.seeds], stages)

    ordered = [c for c in grid if c.task == "free_recall" and math.isclose(c.data.ordered_share, 1 / 11, abs_tol=1e-3)]
    evidence = nodes(own, "evaluate", "sinks")
    evidence["T5"] = nodes([c for c in ordered if c.shape.family == "t5"][:1], "evaluate")["evaluate"]
    both_ways = [cell for cell in ordered if cell.shape.view == "bidirectional"]
    evidence["bidirectional decoder"] = nodes(both_ways[:1], "evaluate")["evaluate"]
    points = table(config.name, "u_curve", f"{_MODULE}:u_table", nodes(own, "evaluate"))
    palette = [model_label(name, shape) for name, shape in config.models.items()]
    drawn = figure(
        config.name, "u_curve", _CAPTION, {"points": points}, "lim.studies.memory.figures.u_curve", palette=palette
    )
    return Study([drawn], [table(config.name, "u_claims", f"{_MODULE}:u_claims", evidence)])
