"""The record that every artefact carries: what made it, from what, and in which format."""

import json
import platform
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from lim.errors import LimError
from lim.store.whole import whole_file

FORMAT_VERSION = 1
FILE_NAME = "provenance.json"
_PACKAGES = ("lim", "torch", "transformers", "accelerate", "captum", "numpy", "pandas", "pyarrow", "scipy", "spacy")


def package_versions() -> dict[str, str]:
    """The installed versions of the packages that results depend on."""
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def write_provenance(path: Path, stage: str, settings: dict[str, Any], **facts: Any) -> None:
    """Write a record to the file `path`. Facts are such things as inputs, model revision and precision."""
    record = {
        "format_version": FORMAT_VERSION,
        "stage": stage,
        "settings": settings,
        **facts,
        "packages": package_versions(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    with whole_file(path) as draft:
        draft.write_text(json.dumps(record, indent=2, default=str) + "\n", encoding="utf-8")


def read_provenance(path: Path) -> dict[str, Any]:
    """The record of an artefact's folder, or the record in the file `path`."""
    file = path / FILE_NAME if path.is_dir() else path
    record: dict[str, Any] = json.loads(file.read_text(encoding="utf-8"))
    if record["format_version"] > FORMAT_VERSION:
        raise LimError(f"{path}: stored in format {record['format_version']} by a newer lim; upgrade to read it")
    return record
