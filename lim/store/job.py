"""One node of the plan, as the script that computes it sees it.

A script receives its job as JSON on standard input and writes into `job.out`. `run` adds the
provenance and moves the result into place, so that no script can leave half an artefact.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from lim.errors import one_line_errors
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import remove_drafts, whole_files, whole_folder


@dataclass(frozen=True)
class Source:
    """An input artefact, with the labels (model, task, text...) that the preset gives it."""

    path: Path
    labels: Mapping[str, Any] = field(default_factory=dict)


#: Input artefacts by role, such as "checkpoint" or "events".
Inputs = Mapping[str, Sequence[Source]]


@dataclass
class Job:
    name: str
    settings: dict[str, Any]
    inputs: Inputs
    #: Where users' files lie. Their contents are part of `settings`; their paths never are.
    files: dict[str, str]
    #: An empty folder for the results.
    out: Path
    #: For work that a retry resumes. It outlives a failure, is locked against a second writer, and may not exist yet.
    scratch: Path
    #: Further facts for the provenance, such as a model's revision.
    facts: dict[str, Any] = field(default_factory=dict)

    def input(self, role: str) -> Path:
        """The path of the only input in this role."""
        (source,) = self.inputs[role]
        return source.path


def run(compute: Callable[[Job], None]) -> None:
    """Read a job from standard input, compute it, and store it whole."""
    with one_line_errors():
        execute(json.load(sys.stdin), compute)


def execute(order: dict[str, Any], compute: Callable[[Job], None]) -> None:
    """Compute the job that `order` describes (see `Node.order`)."""
    inputs = {
        role: [Source(Path(source["path"]), source["labels"]) for source in sources]
        for role, sources in order["inputs"].items()
    }
    scratch, folder = Path(order["scratch"]), Path(order["folder"])
    scratch.parent.mkdir(parents=True, exist_ok=True)
    shared, name = order["shared_folder"], order["name"]
    with FileLock(f"{scratch}.lock"):
        remove_drafts(folder / name if shared else folder)
        started = time.monotonic()
        with whole_files(folder, name) if shared else whole_folder(folder) as out:
            job = Job(name, order["settings"], inputs, order["files"], out, scratch)
            compute(job)
            write_provenance(
                out / (f"provenance/{name}.json" if shared else FILE_NAME),
                order["stage"],
                order["settings"],
                inputs={role: [str(source.path) for source in sources] for role, sources in inputs.items()},
                code=order["code"],
                contents=order["contents"],
                threads=int(os.environ.get("OMP_NUM_THREADS", 0)) or None,
                **{"seconds": round(time.monotonic() - started, 1), **job.facts},
            )
        shutil.rmtree(scratch, ignore_errors=True)
