"""Which artefacts of a plan are out of date, and what becomes of those that were dear to make."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

from lim.errors import LimError, unknown
from lim.plan.graph import Key, Plan, ancestors, key
from lim.plan.node import Node
from lim.registry import INSTRUMENTS
from lim.store.freshness import CODE_CHANGED, DAMAGED, accepted, is_other_code, objections
from lim.store.paths import PARTIAL, SET_ASIDE
from lim.store.provenance import find_provenance

#: Under `stale_checkpoints: ask`, a run that would discard this much training stops first.
ASK_ABOVE_SECONDS = 3600
MISSING = "not built"
_RUNS = (
    *("dataset", "train", "evaluate", "emergence", "sinks", "mask", "ablate"),
    *("weights", "text", "tagger", "tags", "conductance", "patching", "trace", "untuned", "tune"),
)
_CHOICES = "add `--config stale_checkpoints=keep` to go on using them, or `=retrain` to set them aside and train again"
_MOST_NAMED = 10


class Staleness:
    def __init__(self, plan: Plan) -> None:
        self._plan, config = plan, plan.config
        #: Objections that do not count. Set them before the first question.
        self.overlooked: Collection[str] = ()
        self._find, self._objections = cache(find_provenance), dict[Key, list[str]]()
        rules = [*_RUNS, *(f"audit_{name}" for name in INSTRUMENTS if name not in ("profile", "anchored", "trace"))]
        if mistaken := sorted({*config.keep_stale} - {"all", *rules}):
            raise LimError(f"keep_stale: {unknown('rule', mistaken[0], ['all', *rules])}")
        self._keeps = {*(rules if "all" in config.keep_stale else config.keep_stale)}
        self._keeps |= {"train"} if config.stale_checkpoints == "keep" else set()

    def outdated(self, node: Node) -> str:
        """Why a stored artefact must be made again whatever its inputs will do; empty when it need not."""
        return "" if key(node) in self._kept else self._objection(node)

    def order(self, node: Node) -> dict[str, Any]:
        """What a node's script is told. Training goes on from what equivalent code saved; if kept, from any save."""
        saved = self._own_save(node) or (self._orphans.get(key(node)) if "train" in self._keeps else None)
        return node.order() | ({"scratch": str(saved)} if saved else {})

    def pending(self) -> dict[Key, str]:
        """The jobs that a run of the whole preset would start, each with its reason."""
        nodes, children = self._plan.nodes(), defaultdict(list)
        for node in nodes:
            for parent in node.parents:
                children[key(parent)].append(node)
        waiting = [(node, why) for node in nodes if (why := self.outdated(node))]
        waiting += [(node, MISSING) for node in self._plan.targets if not all(map(Path.exists, node.outputs))]
        reasons: dict[Key, str] = {}
        for node, why in waiting:  # grows as it is read
            if key(node) not in reasons:
                reasons[key(node)] = why if node.path.exists() else MISSING
                waiting += [(parent, MISSING) for parent in node.parents if not parent.path.exists()]
                waiting += [(child, "an input will be made again") for child in children[key(node)]]
        return reasons

    def notices(self) -> Iterator[str]:
        """A line for each damaged run, one on the stale checkpoints, and one on other stale runs."""
        runs = [node for node in self._plan.nodes() if not node.suffixes]
        damaged = [node for node in runs if self._is_damaged(node)]
        for node in damaged[:_MOST_NAMED]:
            yield f"{node.path} is {self._objection(node)}; a run sets it aside in {SET_ASIDE} and makes it again"
        if more := len(damaged[_MOST_NAMED:]):
            yield f"{more} more runs are damaged; `lim plan --jobs` names them"

        changed = [node for node in runs if self._objection(node) and not self._is_damaged(node)]
        trained = [node for node in self._plan.nodes("train") if node.path.exists() or key(node) in self._orphans]
        keys = {*map(key, changed), *self._orphans}
        if stale := [node for node in trained if keys & set(map(key, ancestors([node])))]:
            found = f"a change of code or data has made {self._describe(stale)} stale"
            if all(
                key(node) in self._kept or (key(node) in self._orphans and "train" in self._keeps) for node in stale
            ):
                yield f"{found}; they and their datasets are kept, as the config asks"
            elif self._must_ask(stale):
                yield f"{found}; a run that needs them will stop: {_CHOICES}"
            else:
                yield f"{found}; a run sets them aside in {SET_ASIDE} and trains again, unless stale_checkpoints=keep"
        for kept in (False, True):
            others = [n for n in changed if n.stage not in ("dataset", "train") and (key(n) in self._kept) == kept]
            if stages := Counter(node.stage for node in others):
                listed = ", ".join(f"{count} of {stage}" for stage, count in stages.items())
                work = duration(self._seconds(others))
                found = f"a change of code or data has made runs stale ({listed}; {work} of work)"
                way = f"`--config 'keep_stale=[{', '.join(stages)}]'`"
                yield f"{found}; they are kept, as the config asks" if kept else f"{found}; {way} keeps them in use"

    def protect(self, about_to_run: Iterable[Node]) -> None:
        """Refuse jobs that would replace what the config keeps, or hours of training unasked."""
        nodes = [node for node in about_to_run if not self._is_damaged(node)]
        if doomed := [node for node in nodes if node.stage in self._keeps and key(node) in self._kept]:
            raise LimError(
                f"this run would replace {len(doomed)} of the runs that the config keeps, such as {doomed[0].path}, "
                "because it is forced, an input is missing or damaged, or the software environment changed; "
                "undo that, build that input by its path first, or run without stale_checkpoints=keep and keep_stale"
            )
        at_stake = [
            node for node in nodes if node.stage == "train" and (node.path.exists() or key(node) in self._orphans)
        ]
        if self._must_ask(at_stake):
            sound = (node for node in at_stake if node.path.exists() and not self._objection(node))
            sources = (parent for node in sound for parent in node.parents)
            if lost := next((one.path for one in sources if self._is_damaged(one) or not one.path.exists()), None):
                raise LimError(
                    f"stopped before {self._describe(at_stake)} might be discarded; build {lost} by its path first, "
                    "and what was trained on it stands if it comes out the same"
                )
            raise LimError(f"stopped before discarding {self._describe(at_stake)}; {_CHOICES}")

    def _objection(self, node: Node) -> str:
        if key(node) not in self._objections:
            found = self._all_objections(node) if node.path.exists() else ()
            self._objections[key(node)] = [why for why in found if why.partition(":")[0] not in self.overlooked]
        return next(iter(self._objections[key(node)]), "")

    def _all_objections(self, node: Node) -> Iterator[str]:
        inputs = [parent.path for parent in node.parents]
        yield from objections(node.path, node.code.digests, node.contents, inputs, self._find)
        # A deleted input is not made again for its own sake, so its code counts for what was made from it.
        made, waiting = (self._find(node.path) or {}).get("upstream", {}), node.parents
        for gone in waiting:  # grows as it is read
            if not gone.path.exists() and key(gone) not in self._spared:
                waiting += gone.parents
                if (record := made.get(str(gone.path))) and is_other_code(record, gone.code.digests):
                    yield f"{CODE_CHANGED}: that of {gone.path}, which is no longer stored"
                    return

    def _is_damaged(self, node: Node) -> bool:
        return self._objection(node).startswith(DAMAGED)

    def _own_save(self, node: Node) -> Path | None:
        """The unfinished work of a training run, if this code or its equivalent began it."""
        if node.stage != "train":
            return None
        makers = product(*(accepted(one.code.of()) for one in (node, *node.parents)))
        return next(filter(_holds_work, map(node.scratch, makers)), None)

    @cached_property
    def _orphans(self) -> dict[Key, Path]:
        """The last save of each unfinished training run that only other code has worked on."""
        found = {}
        for node in self._plan.nodes("train"):
            saves = list(filter(_holds_work, PARTIAL.glob(f"{node.stage}-{node.name}-*")))
            if saves and not node.path.exists() and not self._own_save(node):
                found[key(node)] = max(saves, key=lambda path: path.stat().st_mtime)
        return found

    @cached_property
    def _spared(self) -> set[Key]:
        """What the config would keep if it were stored."""
        return set(map(key, ancestors(node for node in self._plan.nodes() if node.stage in self._keeps)))

    @cached_property
    def _kept(self) -> set[Key]:
        nodes = (node for node in self._plan.nodes() if node.stage in self._keeps)
        asked = [node for node in nodes if node.path.exists() or key(node) in self._orphans]
        # What they were made from stays too: new lists could put a kept model's training lists among its test lists.
        return {key(node) for node in ancestors(asked) if node.path.exists() and not self._is_damaged(node)}

    def _seconds(self, runs: list[Node]) -> float:
        """Of the finished ones. Where the record is lost, the expected time stands in."""
        finished = (node for node in runs if node.path.exists())
        return sum((self._find(node.path) or {}).get("seconds", node.cost.cpu_seconds) for node in finished)

    def _must_ask(self, checkpoints: list[Node]) -> bool:
        # An unfinished run has no record of its time, so it counts as much as it may have taken.
        at_most = sum(node.cost.cpu_seconds for node in checkpoints if key(node) in self._orphans)
        asks = self._plan.config.stale_checkpoints == "ask" and "train" not in self._keeps
        return asks and self._seconds(checkpoints) + at_most >= ASK_ABOVE_SECONDS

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


def _holds_work(folder: Path) -> bool:
    return (folder / "resume.pt").exists()
