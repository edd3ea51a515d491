"""What the rules ask about their jobs. A rule's one wildcard has the rule's name, and holds the name of a node."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from lim.config.load import load_config
from lim.errors import unknown
from lim.plan.graph import Plan
from lim.plan.node import Node
from lim.plan.pace import load_pace
from lim.plan.resources import Request, load_site, request
from lim.plan.saved import SavedConfig
from lim.plan.scheduling import DOWNLOADS
from lim.plan.staleness import Staleness
from lim.store.paths import PACKAGE, RESULTS, WORKFLOW, digest
from lim.store.provenance import find_provenance

Wildcards = Mapping[str, str]
Paths = Callable[[Wildcards], list[str]]


class Jobs:
    def __init__(self, config: Mapping[str, Any], in_conda: bool = False) -> None:
        self.plan, self.site, self.in_conda = Plan(load_config(config)), load_site(), in_conda
        self.staleness, self.saved = Staleness(self.plan), SavedConfig(self.plan)
        self.folder, self._pace = RESULTS / self.plan.config.name, load_pace()

    def node(self, wildcards: Wildcards) -> Node:
        ((stage, name),) = wildcards.items()
        if found := self.plan.find(stage, name):
            return found
        cause = unknown(stage, name, [one.name for one in self.plan.nodes(stage)])
        record = find_provenance(self.folder / f"{stage}s" / f"{name}.csv") or {}
        hint = f" (it was made with `--configfile {record['config']}`)" if record.get("config") else ""
        sys.exit(f"lim: preset {self.plan.config.name}: {cause}{hint}")

    def made_by(self, *rules: str) -> Paths:
        """The job's inputs that these rules make."""
        return lambda wildcards: [*dict.fromkeys(str(p.path) for p in self.node(wildcards).parents if p.stage in rules)]

    def users_file(self, role: str) -> Paths:
        """The user's file in this role, if the job has one."""
        return lambda wildcards: _as_inputs(file for own, file in self.node(wildcards).files.items() if own == role)

    def plugins(self, wildcards: Wildcards) -> list[str]:
        return _as_inputs(self.node(wildcards).code.plugin_files)

    def threads(self, wildcards: Wildcards) -> int:
        return self.request(wildcards, 1).cores

    def request(self, wildcards: Wildcards, attempt: int) -> Request:
        return request(self.node(wildcards).cost, self.site, attempt, self._pace)

    def launch(self, wildcards: Wildcards) -> str:
        """The command that runs a script of `workflow/scripts/`."""
        node = self.node(wildcards)
        offline = ["HF_HUB_OFFLINE=1"] * (node.stage not in DOWNLOADS and "served" not in node.settings)
        python = "python" if self.in_conda else sys.executable
        return shlex.join(["env", f"PYTHONPATH={self.import_path}", *offline, python, "-P", "-m", "lim.runner.launch"])

    def order(self, wildcards: Wildcards) -> str:
        """The job's settings, inputs and output, as its script reads them."""
        return json.dumps(self.staleness.order(self.node(wildcards)) | {"config": self.saved.path.as_posix()})

    def caption(self, wildcards: Wildcards) -> str:
        """A figure's caption as reStructuredText in which nothing is markup."""
        return re.sub(r"([^\w\s]|_)", r"\\\1", " ".join(self.node(wildcards).caption.split()))

    @cached_property
    def import_path(self) -> str:
        """The PYTHONPATH that gives a job this very copy of lim."""
        if not self.in_conda:
            here = [str(WORKFLOW)] if PACKAGE.parent == WORKFLOW else []
            return os.pathsep.join(filter(None, [*here, os.environ.get("PYTHONPATH")]))
        # An installed lim lies among other packages, which must not hide those of the conda environment.
        folder = Path(".snakemake", "lim", digest(str(PACKAGE))).absolute()
        if not (folder / "lim").is_symlink():
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "lim").symlink_to(PACKAGE)
        return str(folder)


def _as_inputs(files: Iterable[str | Path]) -> list[str]:
    """One that lies among the results gets its absolute path, which matches no rule's output.

    Snakemake takes braces for a wildcard, so a path with them goes unnamed. Its contents count all the same.
    """
    paths = (str(path.absolute() if path.is_relative_to(RESULTS) else path) for path in map(Path, files))
    return [path for path in paths if "{" not in path]
