"""The record that every artefact carries: what made it, from what, and what it holds."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from lim.errors import LimError
from lim.store.paths import WORKFLOW, digest, file_digest
from lim.store.whole import whole_file

FORMAT_VERSION = 1
FILE_NAME = "provenance.json"
_PACKAGES = ("lim", "torch", "transformers", "accelerate", "captum", "numpy", "pandas", "pyarrow", "scipy", "spacy")
Record = dict[str, Any]


@cache
def package_versions() -> dict[str, str]:
    """The installed versions of the packages that results depend on."""
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def git_state() -> dict[str, Any] | None:
    """lim's `commit`, and whether the tree was `dirty`: now for a checkout, and when it was built for a wheel."""
    with suppress(OSError, subprocess.CalledProcessError):
        if not (WORKFLOW / ".git").exists():
            return json.loads((WORKFLOW / "commit.json").read_text(encoding="utf-8"))
        commit, changes = (
            subprocess.check_output(["git", "--no-optional-locks", *words], cwd=WORKFLOW, stderr=subprocess.DEVNULL)
            for words in (["rev-parse", "HEAD"], ["status", "--porcelain"])
        )
        return {"commit": commit.decode().strip(), "dirty": bool(changes)}
    return None


def checksums(folder: Path) -> dict[str, dict[str, Any]]:
    """The size and SHA-256 of each file in a folder."""
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {f.relative_to(folder).as_posix(): {"size": f.stat().st_size, "sha256": file_digest(f)} for f in files}


def write_provenance(folder: Path, stage: str, settings: Any, file: str = FILE_NAME, **facts: Any) -> None:
    """Record what `folder` holds in its `file`. Facts are such things as inputs, model revision and precision."""
    record = {
        "format_version": FORMAT_VERSION,
        "stage": stage,
        "settings": settings,
        **facts,
        "outputs": checksums(folder),
        "git": git_state(),
        "packages": package_versions(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    with whole_file(folder / file) as draft:
        draft.write_text(json.dumps(record, indent=2, default=str) + "\n", encoding="utf-8")


def record_file(artefact: Path) -> Path:
    """A run's record lies in its folder. Tables and figures share a folder, and have a record each."""
    return artefact / FILE_NAME if artefact.is_dir() else artefact.parent / "provenance" / f"{artefact.stem}.json"


def read_provenance(path: Path) -> Record:
    """The record of an artefact's folder, or the record in the file `path`."""
    file = path / FILE_NAME if path.is_dir() else path
    record: Record = json.loads(file.read_text(encoding="utf-8"))
    if record["format_version"] > FORMAT_VERSION:
        raise LimError(f"{path}: stored in format {record['format_version']} by a newer lim; upgrade to read it")
    return record


def find_provenance(artefact: Path) -> Record | None:
    """An artefact's record, unless it is missing or damaged."""
    try:
        record = read_provenance(record_file(artefact))
    except LimError:
        raise
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return record if {"stage", "settings", "created"} <= record.keys() else None


def fingerprint(record: Record) -> str:
    """A digest of what an artefact holds. Where the record has no checksums, its date stands in."""
    return digest(record.get("outputs", record["created"]))


def upstream(inputs: dict[str, Record]) -> dict[str, Record]:
    """The code behind each of these inputs and all before them, which is still wanted once they are deleted."""
    earlier = {path: made for record in inputs.values() for path, made in record.get("upstream", {}).items()}
    return earlier | {path: {k: r[k] for k in ("code", "family") if k in r} for path, r in inputs.items()}
