"""One node of the plan, as the script that computes it sees it.

A script receives its job as JSON on standard input and writes into `job.out`. `run` adds the
provenance and moves the result into place, so that no script can leave half an artefact.
"""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from lim.errors import one_line_errors
from lim.registry import use_plugins
from lim.store.freshness import code_for, objections
from lim.store.paths import PARTIAL, SET_ASIDE, digest
from lim.store.pieces import Pieces
from lim.store.provenance import FILE_NAME, find_provenance, fingerprint, upstream, write_provenance
from lim.store.whole import remove_drafts, set_aside, whole_file, whole_files, whole_folder


@dataclass(frozen=True)
class Source:
    """An input artefact, with the labels (model, task, text...) that the preset gives it."""

    path: Path
    labels: Mapping[str, Any] = field(default_factory=dict)


#: Input artefacts by role, such as "checkpoint" or "events".
Inputs = Mapping[str, Sequence[Source]]


@dataclass
class Job:
    stage: str
    name: str
    settings: dict[str, Any]
    inputs: Inputs
    #: Where users' files lie. Their contents are part of `settings`; their paths never are.
    files: dict[str, str]
    #: An empty folder for the results.
    out: Path
    #: For work that a retry on the same inputs resumes. It outlives a failure, and is locked against a second writer.
    scratch: Path
    #: Further facts for the provenance, such as a model's revision.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.scratch)

    def input(self, role: str) -> Path:
        """The path of the only input in this role."""
        (source,) = self.inputs[role]
        return source.path


def run(compute: Callable[[Job], None]) -> None:
    """Read a job from standard input, compute it, and store it whole."""
    with one_line_errors():
        execute(json.load(sys.stdin), compute)


def forced_mark(stage: str, name: str) -> Path:
    """A file that tells a job to run although its result may be fresh. On a cluster nothing else can tell it."""
    return PARTIAL / f"{stage}-{name}.forced"


def execute(order: dict[str, Any], compute: Callable[[Job], None]) -> None:
    """Compute the job that `order` describes (see `Node.order`)."""
    use_plugins(order["plugins"])
    inputs = {
        role: [Source(Path(source["path"]), source["labels"]) for source in sources]
        for role, sources in order["inputs"].items()
    }
    paths = [source.path for sources in inputs.values() for source in sources]
    scratch, folder = Path(order["scratch"]), Path(order["folder"])
    stage, name, shared, codes = order["stage"], order["name"], order["shared_folder"], order["codes"]
    scratch.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{scratch}.lock"):
        # Another job may have finished it meanwhile, or its inputs may have come out as they were.
        may_stand = not shared and folder.exists() and not forced_mark(stage, name).exists()
        if may_stand and not any(objections(folder, codes, "", paths)):
            print(f"{folder} is up to date")
            return
        remove_drafts(folder / name if shared else folder)
        started = time.monotonic()
        records = {str(path): record for path in paths if (record := find_provenance(path))}
        read = {path: fingerprint(record) for path, record in records.items()}
        _claim(scratch, digest(read))
        with whole_files(folder, name) if shared else whole_folder(folder) as out:
            job = Job(stage, name, order["settings"], inputs, order["files"], out, scratch)
            compute(job)
            write_provenance(
                out,
                stage,
                order["settings"],
                f"provenance/{name}.json" if shared else FILE_NAME,
                inputs={role: [str(source.path) for source in sources] for role, sources in inputs.items()},
                read=read,
                upstream=upstream(records),
                files=order["files"],
                config=order.get("config"),
                code=code_for(job.facts, codes),
                contents=order["contents"],
                threads=int(os.environ.get("OMP_NUM_THREADS", 0)) or None,
                **{"seconds": round(time.monotonic() - started, 1), **job.facts},
            )
            if not shared and folder.exists():
                made = re.sub(r"\D", "", (find_provenance(folder) or {}).get("created", ""))[:14]
                set_aside(folder, SET_ASIDE, f"{name}-{made or 'damaged'}")
        shutil.rmtree(scratch, ignore_errors=True)
        forced_mark(stage, name).unlink(missing_ok=True)


def _claim(scratch: Path, inputs: str) -> None:
    """Set aside what an earlier attempt made from other inputs."""
    if (mark := scratch / ".inputs").exists() and mark.read_text(encoding="ascii") != inputs:
        print(
            f"lim: an input has changed, so earlier work is set aside as {set_aside(scratch, SET_ASIDE, scratch.name)}"
        )
    with whole_file(mark) as draft:
        draft.write_text(inputs, encoding="ascii")
