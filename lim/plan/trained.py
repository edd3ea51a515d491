"""The runs of one trained model: dataset, checkpoint, evaluation, sinks, mask, ablation and emergence."""

from collections.abc import Sequence
from pathlib import Path

from lim.config.schema import Config
from lim.config.training import DataSettings
from lim.errors import LimError
from lim.formats.text import read_text
from lim.plan.attention import ablate_node, mask_node, sinks_node
from lim.plan.grid import Cell
from lim.plan.node import Cost, Node, run_node
from lim.plan.pretrained import model_node
from lim.plan.training_cost import (
    check_run,
    check_test_length,
    costed_shape,
    dataset_cost,
    decoding_cost,
    parameter_count,
    training_cost,
)
from lim.registry import FAMILIES, TASKS
from lim.store.paths import digest
from lim.tasks.trials import is_completion

#: The long-term tasks, on which the paper also ablates other positions than the first token.
POSITION_TASKS = ("free_recall", "completion_uniform")


def trained_nodes(cell: Cell, seed: int, config: Config) -> dict[str, Node]:
    """The labelled nodes of one cell and seed, by stage."""
    task, data, shape, training = cell.task, cell.data, cell.shape, cell.training
    try:
        check_run(task, data, shape, training)
    except LimError as error:
        raise LimError(f"experiments.{cell.experiment}: {error}") from None
    # A stored model is loaded by its class alone; only training builds one.
    its_class = f"{FAMILIES[shape.family]}.MODEL"
    its_builder = f"{FAMILIES[shape.family]}.{'start' if shape.pretrained else 'build'}"
    # The title comes from the settings and not from the model's name, so that presets share runs.
    title = f"{shape.family}-{shape.layers}x{shape.width}-{task}-seed{seed}"
    dataset = _dataset_node(task, data, seed)
    inputs, stored, size = {"dataset": dataset}, shape, costed_shape(shape)
    if shape.pretrained:  # a folder counts by its contents, and not by its path
        inputs["weights"] = model_node(shape.pretrained)
        stored = shape.changed({"pretrained": inputs["weights"].name})
        title = f"{inputs['weights'].name.rpartition('-')[0]}-{task}-seed{seed}"
    lists = {"task": task, "data": DataSettings.parse(dataset.settings["data"]), "seed": seed}
    checkpoint = run_node(
        "train",
        title,
        {**lists, "shape": stored, "training": training},
        inputs,
        modules=(its_class, its_builder),
        cost=training_cost(task, data, size, training),
    )
    evaluation = _evaluate_node(dataset, checkpoint, cell, data, seed, config)
    nodes = [checkpoint, evaluation]
    if cell.decoder_only and (cell.ablate or cell.sinks):
        nodes += _sink_nodes(title, dataset, checkpoint, cell, seed, config)
    if training.snapshots:
        tested = 3 * (1 + len(training.snapshots)) * config.emergence.trials + 200 * config.emergence.profiled_lists
        inputs = {"dataset": dataset, "checkpoint": checkpoint}
        cost = decoding_cost(task, data, size, tested / data.test_lists)
        nodes.append(
            run_node("emergence", title, {"emergence": config.emergence}, inputs, modules=(its_class,), cost=cost)
        )
    labels = {
        "model": cell.model,
        "family": shape.family,
        "decoder_only": cell.decoder_only,
        "task": task,
        "condition": cell.condition,
        "swept": [list(pair) for pair in cell.swept],
        "departures": _departures(config),
        "parameters": None if shape.pretrained else parameter_count(shape, data),
        **{key: getattr(data, key) for key in ("list_length", "pool_size", "max_span", "revealed")},
        "steps": training.total_steps(data.train_lists * data.shuffles),
        "ordered_share": data.ordered_share * (not is_completion(task)),
        **({"only_with_sinks": True} if cell.only_with_sinks else {}),
    }
    return {node.stage: node.labelled(**labels, seed=seed) for node in nodes}


def tested_at(length: int, cell: Cell, seed: int, config: Config) -> Node:
    """The evaluation of a cell's model on lists of this length, with the labels of its usual one."""
    run = trained_nodes(cell, seed, config)
    if length == cell.data.list_length:
        return run["evaluate"]
    try:
        check_test_length(cell.task, cell.data, cell.shape, length)
    except LimError as error:
        raise LimError(f"evaluation.list_lengths: {length}, for {cell.model} on {cell.task}: {error}") from None
    data = cell.data.at_length(length).changed({"train_lists": 1, "shuffles": 1})
    node = _evaluate_node(_dataset_node(cell.task, data, seed), run["train"], cell, data, seed, config)
    return node.labelled(**{**run["evaluate"].labels, "list_length": length})


def _dataset_node(task: str, data: DataSettings, seed: int) -> Node:
    files, cost = {"nouns": data.nouns} if data.nouns else {}, dataset_cost(task, data)
    if data.nouns:
        data = data.changed({"nouns": digest(read_text(Path(data.nouns), limit_mb=20))})
    its_task = tuple(f"{TASKS[task]}.{name}" for name in ("ITEMS", "examples", "probes"))
    lists = {"task": task, "data": data, "seed": seed}
    return run_node("dataset", f"{task}-seed{seed}", lists, files=files, modules=its_task, cost=cost)


def _evaluate_node(dataset: Node, checkpoint: Node, cell: Cell, data: DataSettings, seed: int, config: Config) -> Node:
    return run_node(
        "evaluate",
        checkpoint.name.rpartition("-")[0],
        {"evaluation": config.evaluation.changed({"list_lengths": ()}), "seed": seed},
        {"dataset": dataset, "checkpoint": checkpoint},
        modules=checkpoint.modules[:1],
        cost=decoding_cost(cell.task, data, costed_shape(cell.shape), len(config.evaluation.decodings)),
    )


def _departures(config: Config) -> dict[str, list[str]]:
    """The settings that take a verdict out of the headlines, by what they bear on."""
    changed = {
        "sampled": config.evaluation.identity("decodings", "list_lengths"),
        "ablation": config.sinks.identity("trials", "strongest")
        | config.ablation.identity("modes", "trials", "positions"),
    }
    return {section: [f"{key}={value}" for key, value in keys.items()] for section, keys in changed.items()}


def by_stage(runs: Sequence[dict[str, Node]], stages: Sequence[str]) -> dict[str, list[Node]]:
    """The inputs of a table about these runs."""
    return {stage: [run[stage] for run in runs if stage in run] for stage in stages}


def _sink_nodes(title: str, dataset: Node, checkpoint: Node, cell: Cell, seed: int, config: Config) -> list[Node]:
    def cost(trials: int, passes: int) -> Cost:
        return decoding_cost(
            cell.task, cell.data, costed_shape(cell.shape), passes * min(1, trials / cell.data.test_lists)
        )

    sinks = sinks_node(title, dataset, checkpoint, config.sinks, cost(config.sinks.trials, 2))
    if not cell.ablate:
        return [sinks]
    positions = _positions(config, cell.data.list_length) if cell.task in POSITION_TASKS else ()
    passes = 3 + len(config.ablation.modes) + len(positions)  # with the intact run and the two controls
    mask = mask_node(title, sinks, config.sinks)
    ablation = config.ablation
    return [
        sinks,
        mask,
        ablate_node(title, dataset, checkpoint, mask, ablation, seed, positions, cost(ablation.trials, passes)),
    ]


def _positions(config: Config, length: int) -> tuple[int, ...]:
    chosen = config.ablation.positions
    if chosen is None:
        return tuple(sorted({max(1, length * quarter // 4) for quarter in (1, 2, 3)}))
    if chosen and max(chosen) > length:
        raise LimError(f"ablation.positions: {max(chosen)} is beyond the list's {length} items")
    return chosen
