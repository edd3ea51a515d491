"""The nodes that describe a whole preset: its rule graph and its report."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lim.config.schema import Config
from lim.plan.node import Cost, Node
from lim.registry import INSTRUMENTS
from lim.store.code import SCRIPTS, summary
from lim.store.paths import PACKAGE, RESULTS, digest, file_digest


def diagram_node(preset: str, nodes: Sequence[Node]) -> Node:
    """`graph.svg`: the rules that make `nodes`, how many jobs each has, and which feeds which."""
    feeders: dict[str, set[str]] = defaultdict(set)
    for node in nodes:
        feeders[node.stage].update(parent.stage for parent in node.parents if parent.stage != node.stage)
    jobs = Counter(node.stage for node in nodes)
    rules = {
        stage: {"jobs": jobs[stage], "after": sorted(feeders[stage]), "summary": _summary(stage)}
        for stage in sorted(jobs)
    }
    settings = {"rules": rules, "templates": _templates("graph.svg")}
    return Node("diagram", "graph", RESULTS / preset, settings, cost=Cost(cpu_seconds=1), suffixes=(".svg",))


def report_node(config: Config, figures: Sequence[Node], claims: Node, diagram: Node) -> Node:
    """`report.html`: the verdicts, the figures, and how they were made."""
    preset = config.name
    settings = {"preset": preset, "captions": {node.name: node.caption for node in figures}, "without": config.without}
    settings["templates"] = _templates("base.html", "parts.html", "preset.html")
    inputs = {"figures": figures, "claims": [claims], "diagram": [diagram]}
    return Node("page", "report", RESULTS / preset, settings, inputs, suffixes=(".html",))


def _summary(stage: str) -> str:
    of_audit = stage.startswith("audit_") or stage == "trace"
    return summary(INSTRUMENTS[stage.removeprefix("audit_")] if of_audit else f"{SCRIPTS}.{stage}")


def _templates(*names: str) -> str:
    """A digest of templates, which the digest of a stage's code does not cover."""
    return digest([file_digest(PACKAGE / "report" / "templates" / name) for name in names])
