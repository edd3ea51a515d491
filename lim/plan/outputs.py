"""The nodes of a preset's own folder: tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lim.plan.node import Cost, Node
from lim.store.code import locate
from lim.store.paths import RESULTS


@dataclass
class Study:
    """What one part of the laboratory adds to a preset."""

    figures: list[Node] = field(default_factory=list)
    #: Tables with the columns of `claims.csv`.
    claims: list[Node] = field(default_factory=list)
    #: Anything else that `all` builds.
    others: list[Node] = field(default_factory=list)


def table(preset: str, name: str, function: str, inputs: Mapping[str, Sequence[Node]], **arguments: Any) -> Node:
    """A table made by `function`, given as "module:name" and called as `name(inputs, **arguments)`."""
    stored = sum(node.cost.disk_mb for nodes in inputs.values() for node in nodes if node.stage != "train")
    return Node(
        "table",
        name,
        RESULTS / preset / "tables",
        {"function": function, "arguments": arguments},
        inputs,
        modules=(function.replace(":", "."),),
        cost=Cost(cpu_seconds=3 + stored / 4, memory_mb=1000 + 10 * stored),
        suffixes=(".parquet", ".csv"),
    )


def own_or(own: str, shipped: str) -> str:
    """A module that the user added to a checkout, if there is one."""
    return own if locate(own) else shipped


def figure(preset: str, name: str, caption: str, tables: Mapping[str, Node], module: str, **arguments: Any) -> Node:
    """A figure made by `<module>.draw(**tables, **arguments)`."""
    return Node(
        "figure",
        name,
        RESULTS / preset / "figures",
        {"preset": preset, "plot": module, "arguments": arguments},
        {role: [node] for role, node in tables.items()},
        modules=(f"{module}.draw",),
        cost=Cost(cpu_seconds=5),
        suffixes=(".png", ".pdf", ".csv"),
        caption=caption,
    )
