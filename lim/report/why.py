"""What lies behind a result, as a tree of text."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from lim.errors import LimError
from lim.report.lineage import located, sources
from lim.report.page import flat
from lim.store.freshness import damage, has_changed
from lim.store.provenance import FILE_NAME, Record, find_provenance, record_file

#: What the lines before and after a record's other facts show, and what only staleness needs.
_NOT_FACTS = (
    *("format_version", "stage", "settings", "outputs", "git", "packages", "created"),
    *("read", "upstream", "contents"),
)


def explain(path: Path, brief: bool = False) -> Iterator[str]:
    """Every file on the way is checked against its recorded checksum."""
    artefact = _artefact_of(path)
    yield from _Tree(brief).lines(artefact, str(artefact), "", None)


def _artefact_of(path: Path) -> Path:
    """The figure, table, page, run or command's folder that a path is, or is a part of."""
    if not path.exists():
        raise LimError(f"{path}: no such file or folder")
    if record_file(path).exists():
        return path
    for folder in (*path.parents, *path.resolve().parents) if path.is_file() else ():
        for artefact in (folder, folder / "report.html"):
            record = find_provenance(artefact) if artefact.exists() else None
            name = path.resolve().relative_to(folder.resolve()).as_posix() if record else ""
            if record and (name == FILE_NAME or name in record.get("outputs", [name] * artefact.is_dir())):
                return artefact
    raise LimError(f"{path}: has no provenance; name a figure, a table, a run or a command's --out folder")


class _Tree:
    def __init__(self, brief: bool) -> None:
        self._brief, self._seen = brief, set[Path]()
        self._width = max(60, shutil.get_terminal_size((120, 24)).columns)

    def lines(self, path: Path, title: str, indent: str, child: Record | None) -> Iterator[str]:
        if path in self._seen:
            yield f"{title} (see above)"
            return
        self._seen.add(path)
        record = find_provenance(path)
        harm = damage(path, record, thorough=True) if path.exists() else "it is no longer stored"
        yield f"{title} [{harm}]" if harm else title
        if record is None:
            return
        below = sources(record)
        margin = indent + ("│ " if below else "  ")
        for line in () if self._brief else _details(record, child):
            yield from textwrap.wrap(
                line,
                self._width,
                initial_indent=margin,
                subsequent_indent=f"{margin}  ",
                break_on_hyphens=False,
                break_long_words=False,
            )
        for number, (role, recorded) in enumerate(below, 1):
            source, last = located(recorded, path), number == len(below)
            since = " [made again since, with other contents]" * has_changed(record, recorded, find_provenance(source))
            title = f"{indent}{'└─' if last else '├─'} {role}: {source}{since}"
            yield from self.lines(source, title, indent + ("   " if last else "│  "), record)


def _details(record: Record, child: Record | None) -> Iterator[str]:
    git = record.get("git")
    commit = f"commit {git['commit']}{' with uncommitted changes' * git['dirty']}" if git else "no recorded commit"
    yield f"{record['stage']}, made {record['created']} from {commit}"
    facts = {
        key: value
        for key, value in record.items()
        if key not in _NOT_FACTS and (key != "inputs" or not sources(record))
    }
    versions = {} if child and child.get("packages") == record.get("packages") else record.get("packages", {})
    for title, values in (("settings", record["settings"]), ("facts", facts), ("versions", versions)):
        if line := _pairs(values):
            yield f"{title}: {line}"


def _pairs(values: Mapping[str, Any]) -> str:
    return "; ".join(f"{key}={value}" for key, value in flat(values).items())
