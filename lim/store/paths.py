"""Where things lie, and the digests in their names."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import platformdirs

PACKAGE = Path(__file__).resolve().parents[1]
#: The folder with the Snakefile: inside the package in a wheel, above it in a checkout.
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parent

RESULTS = Path("results")
RUNS = RESULTS / "runs"


def cache_folder() -> Path:
    """The user's cache, for downloads that several projects can share."""
    return platformdirs.user_cache_path("lim")


def digest(value: Any) -> str:
    """Ten hexadecimal digits that stand for a JSON value, whatever the order of its keys."""
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(canonical.encode()).hexdigest()[:10]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def slug(text: str) -> str:
    """A name that is safe in a path, a wildcard and a shell command."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:80] or "x"
