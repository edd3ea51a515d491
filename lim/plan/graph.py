"""The plan: every node of a config, parents before children."""

from collections.abc import Iterable
from dataclasses import replace

from lim.config.schema import Config
from lim.plan.audit import audit_study
from lim.plan.dials import dial_study
from lim.plan.lengths import length_study
from lim.plan.memory import memory_study
from lim.plan.node import Node
from lim.plan.outputs import table
from lim.plan.overview import diagram_node, report_node
from lim.plan.plugins import plugin_figures
from lim.plan.profiles import profile_study
from lim.plan.tuning import tuning_study
from lim.plan.u_curve import u_study

STUDIES = (memory_study, u_study, dial_study, length_study, profile_study, audit_study, tuning_study)

#: A stage and a name. Nodes that differ only in their labels are one job, and have one key.
Key = tuple[str, str]


def key(node: Node) -> Key:
    return node.stage, node.name


def ancestors(nodes: Iterable[Node]) -> list[Node]:
    """These nodes and all that they are made from, each once, parents before children."""
    found: dict[Key, Node] = {}

    def visit(node: Node) -> None:
        if key(node) not in found:
            for parent in node.parents:
                visit(parent)
            found[key(node)] = node

    for node in nodes:
        visit(node)
    return list(found.values())


def for_paper(nodes: list[Node]) -> dict[Key, Node]:
    """From parents to children: each table and figure with its LaTeX file, and every other node as it was."""
    styled: dict[Key, Node] = {}
    for node in nodes:
        if node.stage in ("table", "figure"):
            settings = {**node.settings, "style": "paper", "caption": node.caption}
            inputs = {
                role: [replace(styled[key(one)], labels=one.labels) for one in own] for role, own in node.inputs.items()
            }
            node = replace(node, settings=settings, inputs=inputs, suffixes=(*node.suffixes, ".tex"))
        styled[key(node)] = node
    return styled


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        studies = [study(config) for study in STUDIES]
        self.figures = [node for study in studies for node in study.figures]
        verdicts = [node for study in studies for node in study.claims]
        self.claims = table(config.name, "claims", "lim.stats.verdicts:all_claims", {"claims": verdicts})
        results = [*self.figures, self.claims, *(node for study in studies for node in study.others)]
        own = plugin_figures(config, ancestors(results))
        self.figures, results = [*self.figures, *own], [*results, *own]
        if config.figures.style == "paper":
            styled = for_paper(ancestors(results))
            self.figures, results = ([styled[key(node)] for node in nodes] for nodes in (self.figures, results))
            self.claims = styled[key(self.claims)]
        self.diagram = diagram_node(config.name, ancestors(results))
        #: What `snakemake all` builds.
        self.targets = [*results, self.diagram, report_node(config, self.figures, self.claims, self.diagram)]
        self._nodes = {key(node): node for node in ancestors(self.targets)}

    def find(self, stage: str, name: str) -> Node | None:
        return self._nodes.get((stage, name))

    def nodes(self, stage: str | None = None) -> list[Node]:
        return [node for node in self._nodes.values() if stage in (None, node.stage)]
