"""The memory-demand study: which runs each of its tables and figures draws on."""

from collections.abc import Callable, Sequence
from typing import Any

from lim.config.schema import Config
from lim.plan.grid import Cell, cells, model_label
from lim.plan.node import Node
from lim.plan.outputs import Study, figure, own_or, table
from lim.plan.trained import POSITION_TASKS, by_stage, trained_nodes

RECALL_TASKS = ("free_recall", "running_span", "combined")
COMPLETION_TASKS = ("completion_uniform", "completion_recency", "completion_combined")

_CURVES = "lim.studies.memory.curves"
_STATISTICS = "lim.studies.memory.statistics"
_ABLATED = ("evaluate", "mask", "ablate")


def memory_study(config: Config) -> Study:
    grid = [cell for cell in cells(config) if not cell.apart]
    nodes = {cell: [trained_nodes(cell, seed, config) for seed in cell.seeds] for cell in grid}
    palette = [model_label(name, shape) for name, shape in config.models.items()]

    def derive(name: str, function: str, chosen: Sequence[Cell], stages: Sequence[str], **arguments: Any) -> Node:
        return table(
            config.name, name, function, by_stage([run for cell in chosen for run in nodes[cell]], stages), **arguments
        )

    def curves(name: str, chosen: Sequence[Cell]) -> Node:
        return derive(f"{name}_curves", f"{_CURVES}:recall_curves", chosen, ["evaluate"])

    def ablated(name: str, chosen: Sequence[Cell]) -> Node:
        return derive(f"{name}_curves", f"{_CURVES}:ablation_curves", chosen, _ABLATED)

    def where(test: Callable[[Cell], bool]) -> list[Cell]:
        return [cell for cell in grid if test(cell)]

    recall = where(lambda cell: cell.task in RECALL_TASKS and cell.decoder_only)
    completion = where(lambda cell: cell.task in COMPLETION_TASKS)
    others = where(lambda cell: cell.task == "free_recall" and not cell.decoder_only)
    probed = where(lambda cell: "ablate" in nodes[cell][0])
    # One model stands for all in the two opening figures, so that they are ready early.
    lead = [cell for cell in _first_condition(recall) if cell.model == recall[0].model]
    joint = [cell for cell in _first_condition(recall) if cell.task == "combined"]
    tests = derive("ablation_tests", f"{_STATISTICS}:ablation_tests", probed, _ABLATED)

    study = Study(claims=[derive("memory_claims", "lim.studies.memory.claims:claims", grid, ["sinks", *_ABLATED])])

    def show(name: str, caption: str, **tables: Node) -> None:
        module = own_or(f"lim.plots.{name}", f"lim.studies.memory.figures.{name}")
        study.figures.append(figure(config.name, name, caption, tables, module, palette=palette))

    if joint:
        caption = "The U-shaped curve in a language model, in people, and in models trained on both memory demands."
        show("human_vs_model", caption, curves=curves("combined", joint))
    if lead:
        caption = "What each task demands of each list position, and what a model trained on it recalls."
        show("task_demands", caption, curves=curves("demand", lead))
    if recall:
        caption = "Serial position curves, first recalls and transitions, for each task, target order and read-out."
        show("recall_behaviour", caption, curves=curves("recall", recall))
    if others:
        caption = (
            "Free recall by a recurrent model, which reads in order, and by T5, which sees the whole list at once."
        )
        show("architectures", caption, curves=curves("architecture", others))
    if chosen := [cell for cell in _first_condition(recall) if cell in probed]:
        show(
            "sink_ablation",
            "Attention to the first token, and recall when it is removed.",
            curves=ablated("recall_ablation", chosen),
            tests=tests,
            sweep=derive("sink_sweep", f"{_STATISTICS}:sink_sweep", chosen, ["sinks", "mask"]),
            attention=derive("sink_attention", f"{_STATISTICS}:strongest_attention", chosen, ["sinks"]),
        )
    if chosen := _first_condition(completion):
        show(
            "completion",
            "Masked sequence completion by the blank's serial position, intact and with sinks ablated.",
            curves=curves("completion", chosen),
            ablated=ablated("completion_ablation", [cell for cell in chosen if cell in probed]),
            tests=tests,
        )
    if chosen := _first_condition([cell for cell in probed if cell.task in POSITION_TASKS]):
        caption = "Recall when attention to the first token, or to one list item, is removed."
        show("position_ablation", caption, curves=ablated("position_ablation", chosen))
    if grid:
        losses = derive("loss_curves", f"{_STATISTICS}:loss_curves", grid, ["train"])
        show("training_curves", "How far each model's loss is above the least possible, as it trains.", losses=losses)
        study.others.append(derive("runs", f"{_STATISTICS}:run_summary", grid, ["train", "evaluate"]))
        study.others.append(curves("all", grid))
    if probed:
        study.others.append(tests)
    return study


def _first_condition(chosen: Sequence[Cell]) -> list[Cell]:
    """The cells of the default condition, or else of the first one."""
    conditions = [cell.condition for cell in chosen]
    wanted = "default" if "default" in conditions else next(iter(conditions), None)
    return [cell for cell in chosen if cell.condition == wanted]
