"""The nodes that find a trained model's attention sinks and ablate them."""

from lim.config.attention import AblationSettings, SinkSettings
from lim.plan.node import Cost, Node, run_node


def sinks_node(title: str, dataset: Node, checkpoint: Node, settings: SinkSettings, cost: Cost) -> Node:
    """`sinks.csv`, `samples.parquet` and `attention.parquet`, which no threshold enters."""
    inputs = {"dataset": dataset, "checkpoint": checkpoint}
    return run_node("sinks", title, {"trials": settings.trials}, inputs, modules=checkpoint.modules[:1], cost=cost)


def mask_node(title: str, sinks: Node, settings: SinkSettings) -> Node:
    """`mask.json`: the heads above the threshold or, under another label, the strongest."""
    choice = {"threshold": settings.threshold, "strongest": settings.strongest}
    return run_node("mask", title, choice, {"sinks": sinks}, cost=Cost(cpu_seconds=0.5, memory_mb=200, disk_mb=0.01))


def ablate_node(
    title: str,
    dataset: Node,
    checkpoint: Node,
    mask: Node,
    settings: AblationSettings,
    seed: int,
    positions: tuple[int, ...],
    cost: Cost,
) -> Node:
    """`events.parquet` under every ablation, and `ablations.json`, which says what each removed."""
    ablation = settings.changed({"positions": sorted(set(positions))})
    inputs = {"dataset": dataset, "checkpoint": checkpoint, "mask": mask}
    return run_node(
        "ablate", title, {"ablation": ablation, "seed": seed}, inputs, modules=checkpoint.modules[:1], cost=cost
    )
