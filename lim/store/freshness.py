"""Whether a stored artefact can stand: whole, and made by this code from these inputs.

The evidence is its own provenance, so the answer survives a copy, a reinstall and the loss of Snakemake's records.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lim.store.paths import remembered_digest
from lim.store.provenance import Record, find_provenance, fingerprint, record_file

DAMAGED, INPUT_CHANGED, SETTINGS_CHANGED, CODE_CHANGED = (
    "damaged",
    "an input changed",
    "settings changed",
    "code changed",
)
EQUIVALENT = Path(__file__).with_name("equivalent.json")

_SINKS = "sinks.csv samples.parquet attention.parquet"
#: What a run must hold if its record lists no files, as in the first release.
_HELD = {
    "dataset": "dataset.json train.parquet test.parquet",
    "train": "config.json model*.safetensors tokenizer.json training.json loss.csv",
    "evaluate": "events.parquet trials.parquet first_step.parquet",
    "emergence": "*/events.parquet",
    "sinks": _SINKS,
    "mask": "mask.json",
    "ablate": "events.parquet ablations.json",
    "weights": "model.json",
    "text": "words.txt",
    "tagger": "config.cfg",
    "tags": "tags.parquet",
    "conductance": "conductance.parquet windows.parquet",
    "patching": "patching.parquet",
    "audit_sinks": _SINKS,
    "audit_retrieval": "answers.parquet",
    "audit_recall": "events.parquet replies.parquet",
}


def objections(
    artefact: Path,
    codes: Mapping[str, str],
    contents: str,
    inputs: Iterable[Path],
    find: Callable[[Path], Record | None] = find_provenance,
) -> Iterator[str]:
    """Each reason to make a stored artefact again. `codes` are the present digests, by family."""
    record = find(artefact)
    if harm := damage(artefact, record):
        yield f"{DAMAGED}: {harm}"
    elif record:
        if is_other_code(record, codes):
            yield CODE_CHANGED
        if record.get("contents", contents) != contents:
            yield SETTINGS_CHANGED
        if any(has_changed(record, str(path), find(path)) for path in inputs):
            yield INPUT_CHANGED


def has_changed(record: Record, path: str, source: Record | None) -> bool:
    """Whether the input at `path`, whose record is now `source`, is no longer what `record` was made from."""
    if source and (read := record.get("read", {}).get(path)):
        return bool(read != fingerprint(source))
    return bool(source and source["created"] > record["created"])


def is_other_code(record: Record, codes: Mapping[str, str]) -> bool:
    return record.get("code") not in accepted(code_for(record, codes))


def code_for(facts: Mapping[str, Any], codes: Mapping[str, str]) -> str:
    """The digest that counts for a run with these facts: that of its model's family, if that has its own."""
    return codes.get(facts.get("family", ""), codes[""])


def accepted(code: str) -> list[str]:
    """A digest, and those of released code that golden outputs have shown to give the same results."""
    return [code, *_equivalents().get(code, ())]


@cache
def _equivalents() -> dict[str, list[str]]:
    return json.loads(EQUIVALENT.read_text(encoding="utf-8"))


def damage(artefact: Path, record: Record | None, thorough: bool = False) -> str:
    """The first file that is not as it was written. Unless `thorough`, only those touched since are read."""
    if record is None:
        return f"{record_file(artefact).name} is missing or unreadable"
    folder = artefact if artefact.is_dir() else artefact.parent
    if "outputs" not in record:
        return _evident_damage(folder, record) if record["stage"] in _HELD else ""
    written = record_file(artefact).stat().st_mtime_ns
    for name, was in record["outputs"].items():
        if not (folder / name).is_file():
            return f"{name} is missing"
        now = (folder / name).stat()
        if now.st_size != was["size"]:
            return f"{name} has {now.st_size:,} bytes, not {was['size']:,}"
        if (thorough or now.st_mtime_ns > written) and remembered_digest(folder / name) != was["sha256"]:
            return f"{name} has another checksum"
    return ""


def _evident_damage(folder: Path, record: Record) -> str:
    for pattern in _HELD[record["stage"]].split():
        if not any(folder.glob(pattern)):
            return f"{pattern} is missing"
    cut = (file for file in sorted(folder.rglob("*.*")) if file.is_file() and not _is_complete(file, record))
    return next((f"{file.relative_to(folder)} is cut short" for file in cut), "")


def _is_complete(file: Path, record: Record) -> bool:
    """Whether a file ends as its format says."""
    size = file.stat().st_size
    with file.open("rb") as stream:
        if file.name == "words.txt":
            return len((text := stream.read()).split()) == record["words"] and text.endswith(b"\n")
        if file.suffix == ".safetensors":
            if 8 + (length := int.from_bytes(stream.read(8), "little")) > size:
                return False
            ends = [t["data_offsets"][1] for t in json.loads(stream.read(length)).values() if "data_offsets" in t]
            return size == 8 + length + max(ends)
        stream.seek(max(0, size - 16))
        tail = stream.read()
    if file.suffix == ".json":
        return tail.rstrip().endswith((b"}", b"]"))
    return tail.endswith({".parquet": b"PAR1", ".csv": b"\n"}.get(file.suffix, b""))
