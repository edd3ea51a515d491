"""Where things lie, and the digests in their names."""

import hashlib
import json
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from lim.store.whole import whole_file

PACKAGE = Path(__file__).resolve().parents[1]
#: The folder with the Snakefile: inside the package in a wheel, above it in a checkout.
WORKFLOW = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parent

RESULTS = Path("results")
RUNS = RESULTS / "runs"
#: Work that a retry resumes, and what was damaged or replaced. lim never deletes the latter.
PARTIAL, SET_ASIDE = RUNS / "partial", RUNS / "stale"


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


def remembered_digest(file: Path) -> str:
    """Every job of a cluster run plans anew, so gigabytes are read only when they have changed."""
    status = file.stat()
    return _digest_of(file.resolve(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@cache
def _digest_of(file: Path, state: tuple[int, ...]) -> str:
    if state[0] < 50e6:
        return file_digest(file)
    note = cache_folder() / "digests" / digest([str(file), state])
    if note.is_file():
        return note.read_text(encoding="ascii")
    found = file_digest(file)
    with suppress(OSError), whole_file(note) as draft:  # a read-only cache only costs time
        draft.write_text(found, encoding="ascii")
    return found


def slug(text: str) -> str:
    """A name that is safe in a path, a wildcard and a shell command."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:80] or "x"
