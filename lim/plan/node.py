"""A node is one job of the workflow and the artefact that it makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lim.registry import PLUGINS
from lim.store.code import SCRIPTS, Code, code
from lim.store.paths import PARTIAL, RUNS, digest, slug


@dataclass(frozen=True)
class Cost:
    """What a job is expected to need, start-up included."""

    #: Time on one processor core.
    cpu_seconds: float = 3
    #: Time on one data-centre GPU; 0 for a job that is not worth one.
    gpu_seconds: float = 0
    memory_mb: float = 1000
    #: With GPUs: on each card, or on all of them for a model that `spreads`, and on the host.
    gpu_memory_mb: float = 0
    beside_gpus_mb: float = 0
    spreads: bool = False
    #: In `results/` for good, there while the job runs, and in the Hugging Face cache.
    disk_mb: float = 1
    scratch_mb: float = 0
    cache_mb: float = 0
    #: The cores, and the GPUs, that the job can keep busy.
    threads: int = 1
    gpus: int = 1


@dataclass(frozen=True, eq=False)
class Node:
    #: The name of the rule.
    stage: str
    name: str
    #: The artefact's own folder, or the shared folder that `suffixes` lie in.
    folder: Path
    settings: Mapping[str, Any]
    inputs: Mapping[str, Sequence["Node"]] = field(default_factory=dict)
    #: Users' files, by role. `settings` holds digests of their contents.
    files: Mapping[str, str] = field(default_factory=dict)
    #: Modules and definitions that the script loads by name, which its imports do not reveal.
    modules: tuple[str, ...] = ()
    cost: Cost = Cost()
    #: What the preset calls this artefact. Tables and figures depend on labels; runs do not.
    labels: Mapping[str, Any] = field(default_factory=dict)
    #: For a table or figure, the endings of its files; empty for a run, which is a folder.
    suffixes: tuple[str, ...] = ()
    caption: str = ""

    @property
    def outputs(self) -> list[Path]:
        return [self.folder / f"{self.name}{suffix}" for suffix in self.suffixes] or [self.folder]

    @property
    def path(self) -> Path:
        """What later nodes read."""
        return self.outputs[0]

    @property
    def parents(self) -> list["Node"]:
        return [node for nodes in self.inputs.values() for node in nodes]

    @property
    def script(self) -> str:
        return "instrument" if self.stage.startswith("audit_") or self.stage == "trace" else self.stage

    @property
    def code(self) -> Code:
        return code(f"{SCRIPTS}.{self.script}", *self.modules)

    @property
    def contents(self) -> str:
        """A digest of the settings and labelled inputs, for the nodes whose path has none."""
        return digest([self.settings, self._sources()]) if self.suffixes else ""

    def labelled(self, **labels: Any) -> "Node":
        return replace(self, labels={**self.labels, **labels})

    def scratch(self, codes: Sequence[str] = ()) -> Path:
        """Where its unfinished work lies. That of other `codes`, its own and its parents', lies elsewhere."""
        codes = codes or [node.code.of() for node in (self, *self.parents)]
        return PARTIAL / f"{self.stage}-{self.name}-{digest([str(self.folder), *codes])}"

    def order(self) -> dict[str, Any]:
        """What the node's script is told (see `lim.store.job`)."""
        return {
            "stage": self.stage,
            "name": self.name,
            "folder": str(self.folder),
            "shared_folder": bool(self.suffixes),
            "scratch": str(self.scratch()),
            "codes": self.code.digests,
            "plugins": list(map(str, PLUGINS.values())),
            "contents": self.contents,
            "settings": self.settings,
            "files": self.files,
            "inputs": self._sources(),
        }

    def _sources(self) -> dict[str, list[dict[str, Any]]]:
        return {
            role: [{"path": str(node.path), "labels": node.labels} for node in nodes]
            for role, nodes in self.inputs.items()
        }


def run_node(
    stage: str,
    title: str,
    settings: Mapping[str, Any],
    inputs: Mapping[str, Node] | None = None,
    *,
    files: Mapping[str, str] | None = None,
    modules: tuple[str, ...] = (),
    cost: Cost | None = None,
) -> Node:
    """A node in `results/runs/<stage>/`, named by `title` and a digest of its settings and inputs.

    A value in `settings` may be a `Settings` object: the job gets all its keys, and the digest only
    those that differ from their defaults.
    """
    inputs = inputs or {}
    identity = {key: value.identity() if hasattr(value, "identity") else value for key, value in settings.items()}
    resolved = {key: value.resolved() if hasattr(value, "resolved") else value for key, value in settings.items()}
    parents = {role: node.name.rpartition("-")[2] for role, node in inputs.items()}
    name = f"{slug(title)}-{digest([stage, identity, parents])}"
    sources = {role: [replace(node, labels={})] for role, node in inputs.items()}
    return Node(stage, name, RUNS / stage / name, resolved, sources, files or {}, modules, cost or Cost())
