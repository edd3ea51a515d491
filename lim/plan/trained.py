"""The runs of one trained model: dataset, checkpoint, evaluation, sinks, mask, ablation and emergence."""

from collections.abc import Sequence
from pathlib import Path

from lim.config.schema import Config
from lim.errors import LimError
from lim.formats.text import read_text
from lim.plan.attention import ablate_node, mask_node, sinks_node
from lim.plan.grid import Cell
from lim.plan.node import Cost, Node, run_node
from lim.plan.training_cost import check_run, dataset_cost, decoding_cost, parameter_count, training_cost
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
    files = {"nouns": data.nouns} if data.nouns else {}
    if data.nouns:
        data = data.changed({"nouns": digest(read_text(Path(data.nouns), limit_mb=20))})
    # The title comes from the settings and not from the model's name, so that presets share runs.
    title = f"{shape.family}-{shape.layers}x{shape.width}-{task}-seed{seed}"

    lists = {"task": task, "data": data, "seed": seed}
    its_task = tuple(f"{TASKS[task]}.{name}" for name in ("ITEMS", "examples", "probes"))
    # A stored model is loaded by its class alone; only training builds one.
    its_class, its_builder = (f"{FAMILIES[shape.family]}.{name}" for name in ("MODEL", "build"))
    dataset = run_node(
        "dataset", f"{task}-seed{seed}", lists, files=files, modules=its_task, cost=dataset_cost(task, data)
    )
    checkpoint = run_node(
        "train",
        title,
        {**lists, "shape": shape, "training": training},
        {"dataset": dataset},
        modules=(its_class, its_builder),
        cost=training_cost(task, data, shape, training),
    )
    evaluation = run_node(
        "evaluate",
        title,
        {"evaluation": config.evaluation, "seed": seed},
        {"dataset": dataset, "checkpoint": checkpoint},
        modules=(its_class,),
        cost=decoding_cost(task, data, shape, len(config.evaluation.decodings)),
    )
    nodes = [checkpoint, evaluation]
    if cell.decoder_only and (cell.ablate or cell.sinks):
        nodes += _sink_nodes(title, dataset, checkpoint, cell, seed, config)
    if training.snapshots:
        tested = 3 * (1 + len(training.snapshots)) * config.emergence.trials + 200 * config.emergence.profiled_lists
        inputs = {"dataset": dataset, "checkpoint": checkpoint}
        cost = decoding_cost(task, data, shape, tested / data.test_lists)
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
        "parameters": parameter_count(shape, data),
        **{key: getattr(data, key) for key in ("list_length", "pool_size", "max_span", "revealed")},
        "steps": training.total_steps(data.train_lists * data.shuffles),
        "ordered_share": data.ordered_share * (not is_completion(task)),
        **({"only_with_sinks": True} if cell.only_with_sinks else {}),
    }
    return {node.stage: node.labelled(**labels, seed=seed) for node in nodes}


def _departures(config: Config) -> dict[str, list[str]]:
    """The settings that take a verdict out of the headlines, by what they bear on."""
    changed = {
        "sampled": config.evaluation.identity("decodings"),
        "ablation": config.sinks.identity("trials", "strongest")
        | config.ablation.identity("modes", "trials", "positions"),
    }
    return {section: [f"{key}={value}" for key, value in keys.items()] for section, keys in changed.items()}


def by_stage(runs: Sequence[dict[str, Node]], stages: Sequence[str]) -> dict[str, list[Node]]:
    """The inputs of a table about these runs."""
    return {stage: [run[stage] for run in runs if stage in run] for stage in stages}


def _sink_nodes(title: str, dataset: Node, checkpoint: Node, cell: Cell, seed: int, config: Config) -> list[Node]:
    def cost(trials: int, passes: int) -> Cost:
        return decoding_cost(cell.task, cell.data, cell.shape, passes * min(1, trials / cell.data.test_lists))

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
