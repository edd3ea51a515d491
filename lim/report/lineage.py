"""Following provenance back, from results that may have been moved or renamed since."""

from collections.abc import Iterable
from pathlib import Path

from lim.store.paths import RESULTS, RUNS
from lim.store.provenance import Record, find_provenance


def sources(record: Record) -> list[tuple[str, str]]:
    """The role and path of each artefact that a rule read. A command's inputs are digests, and give none."""
    roles = (record.get("inputs") or {}).items()
    return [(role, path) for role, paths in roles if isinstance(paths, list) for path in paths]


def located(recorded: str, beside: Path) -> Path:
    """Where a recorded path lies now: in the same folder of results as the artefact `beside`."""
    parents = (*beside.parents, *beside.resolve().parents)
    results = next((folder for folder in parents if (folder / RUNS.name).is_dir()), RESULTS)
    return results / Path(recorded).relative_to(RESULTS)


def lineage(results: Iterable[Path]) -> dict[Path, Record]:
    """The provenance of these artefacts and of all that they were made from, as far as it is still stored."""
    records, waiting = {}, list(results)
    while waiting:
        path = waiting.pop()
        if path not in records and (record := find_provenance(path)):
            records[path] = record
            waiting += [located(source, path) for _, source in sources(record)]
    return records
