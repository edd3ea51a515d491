"""Which artefacts are out of date, and what becomes of stale checkpoints.

The evidence is each artefact's own provenance, so it survives a move, a reinstall and the loss of
the workflow engine's records.
"""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from lim.errors import LimError
from lim.plan.graph import Key, Plan, ancestors, key
from lim.plan.node import Node
from lim.store.paths import RUNS
from lim.store.provenance import FILE_NAME, read_provenance
from lim.store.whole import whole_folder

SET_ASIDE = RUNS / "stale"
_PARTIAL = RUNS / "partial"
#: Under `stale_checkpoints: ask`, a run that would discard this much training stops first.
ASK_ABOVE_SECONDS = 3600

MISSING = "not built"
CODE_CHANGED = "code changed"
_CHOICES = "add `--config stale_checkpoints=keep` to go on using them, or `=retrain` to set them aside and train again"


class Staleness:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._policy = plan.config.stale_checkpoints
        self._records: dict[Key, dict[str, Any] | None] = {}

    def record(self, node: Node) -> dict[str, Any] | None:
        """The provenance of a stored artefact; None when there is no such artefact, or no readable record."""
        if key(node) not in self._records:
            try:
                self._records[key(node)] = read_provenance(_record_file(node)) if node.path.exists() else None
            except LimError:
                raise
            except (OSError, ValueError, KeyError):
                self._records[key(node)] = None
        return self._records[key(node)]

    def outdated(self, node: Node) -> str:
        """Why a stored artefact must be made again whatever its inputs do; empty when it need not."""
        return "" if self.is_kept(node) else self._change(node)

    def is_kept(self, node: Node) -> bool:
        return key(node) in self._kept

    def order(self, node: Node) -> dict[str, Any]:
        """What a node's script is told. Under `keep`, training goes on from what older code saved."""
        saved = self._orphans.get(key(node)) if self._policy == "keep" else None
        return node.order() | ({"scratch": str(saved)} if saved else {})

    def pending(self) -> dict[Key, str]:
        """The jobs that a run of the whole preset would start, each with its reason."""
        nodes = self._plan.nodes()
        children = defaultdict(list)
        for node in nodes:
            for parent in node.parents:
                children[key(parent)].append(node)
        waiting = [(node, MISSING) for node in self._plan.targets if not _is_stored(node)]
        waiting += [(node, why) for node in nodes if (why := self.outdated(node) or self._overtaken(node))]
        reasons: dict[Key, str] = {}
        for node, why in waiting:  # grows as it is read
            if key(node) not in reasons:
                reasons[key(node)] = why if _is_stored(node) else MISSING
                waiting += [(parent, MISSING) for parent in node.parents if not parent.path.exists()]
                waiting += [(child, "an input will change") for child in children[key(node)] if not self.is_kept(child)]
        return reasons

    def notice(self) -> str:
        """One line on the stale checkpoints; empty when there are none."""
        stale = [
            node
            for node in self._checkpoints
            if self._is_older_than_inputs(node) or any(self._change(part) for part in ancestors([node]))
        ]
        stale += [node for node in self._plan.nodes() if key(node) in self._orphans]
        if not stale:
            return ""
        found = f"a change of code or data has made {self._describe(stale)} stale"
        if self._policy == "keep":
            return f"{found}; they and their datasets are kept, as stale_checkpoints=keep asks"
        if self._must_ask(stale):
            return f"{found}; a run that needs them will stop: {_CHOICES}"
        return f"{found}; a run sets them aside in {SET_ASIDE} and trains again, unless stale_checkpoints=keep"

    def protect(self, about_to_run: Iterable[Node]) -> None:
        """Set aside the checkpoints that these jobs will overwrite, or refuse to lose them."""
        training = [node for node in about_to_run if _trains(node)]
        doomed = [node for node in training if node.path.exists()]
        if doomed and self._policy == "keep":
            raise LimError(
                f"this run would train {self._describe(doomed)} again, because it is forced, a dataset is missing or "
                "the software environment changed; undo that, or allow it with `--config stale_checkpoints=retrain`"
            )
        at_stake = [node for node in training if node.path.exists() or key(node) in self._orphans]
        if self._must_ask(at_stake):
            raise LimError(f"stopped before discarding {self._describe(at_stake)}; {_CHOICES}")
        for node in doomed:
            created = re.sub(r"\D", "", (self.record(node) or {}).get("created", str(datetime.now(UTC))))[:14]
            # Links cost no space, and the checkpoint stays usable until its own job really starts.
            with whole_folder(SET_ASIDE / f"{node.name}-{created}") as folder:
                shutil.copytree(node.folder, folder, copy_function=_link, dirs_exist_ok=True)

    @cached_property
    def _checkpoints(self) -> list[Node]:
        return [node for node in self._plan.nodes() if _trains(node) and node.path.exists()]

    @cached_property
    def _orphans(self) -> dict[Key, Path]:
        """The last save of each unfinished training run that only older code has worked on."""
        found = {}
        for node in self._plan.nodes():
            if _trains(node) and not node.path.exists():
                saves = [path for path in _PARTIAL.glob(f"{node.stage}-{node.name}-*") if any(path.glob("[!.]*"))]
                if saves and Path(node.order()["scratch"]) not in saves:
                    found[key(node)] = max(saves, key=lambda path: path.stat().st_mtime)
        return found

    @cached_property
    def _kept(self) -> set[Key]:
        if self._policy != "keep":
            return set()
        unfinished = [node for node in self._plan.nodes() if key(node) in self._orphans]
        # The dataset stays too: new lists could put a kept model's training lists among its test lists.
        return {key(node) for node in ancestors([*self._checkpoints, *unfinished]) if node.path.exists()}

    def _change(self, node: Node) -> str:
        record = self.record(node)
        if record is None:
            return "no provenance" if node.path.exists() else ""
        if record.get("code") != node.code:
            return CODE_CHANGED
        return "settings changed" if record.get("contents", node.contents) != node.contents else ""

    def _overtaken(self, node: Node) -> str:
        return "an input is newer" if not self.is_kept(node) and self._is_older_than_inputs(node) else ""

    def _is_older_than_inputs(self, node: Node) -> bool:
        if not (record := self.record(node)):
            return False
        return any((self.record(parent) or {}).get("created", "") > record["created"] for parent in node.parents)

    def _seconds(self, checkpoints: list[Node]) -> float:
        """Of the finished ones. Where the record is lost, the expected time stands in."""
        finished = (node for node in checkpoints if node.path.exists())
        return sum((self.record(node) or {}).get("seconds", node.cost.cpu_seconds) for node in finished)

    def _must_ask(self, checkpoints: list[Node]) -> bool:
        # An unfinished run has no record of its time, so it counts as much as it may have taken.
        at_most = sum(node.cost.cpu_seconds for node in checkpoints if key(node) in self._orphans)
        return self._policy == "ask" and self._seconds(checkpoints) + at_most >= ASK_ABOVE_SECONDS

    def _describe(self, checkpoints: list[Node]) -> str:
        unfinished = sum(key(node) in self._orphans for node in checkpoints)
        finished, took = len(checkpoints) - unfinished, duration(self._seconds(checkpoints))
        parts = [f"{finished} checkpoint{'s' * (finished != 1)} ({took} of training)"] if finished else []
        parts += [f"{unfinished} unfinished training run{'s' * (unfinished != 1)}"] if unfinished else []
        return " and ".join(parts)


def duration(seconds: float) -> str:
    """A length of time in the unit that suits it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"


def _trains(node: Node) -> bool:
    return "train" in node.stage.split("_")


def _is_stored(node: Node) -> bool:
    return all(path.exists() for path in node.outputs)


def _record_file(node: Node) -> Path:
    return node.folder / (f"provenance/{node.name}.json" if node.suffixes else FILE_NAME)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # some shared file systems have no hard links
        shutil.copy2(source, target)
