"""JSON Lines as people save them."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from lim.errors import LimError
from lim.formats.text import read_text

LIMIT_MB = 500
_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_BETWEEN = re.compile(r"[\s\ufeff\x1a]*")


def read_records(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """Each object, with its file and line. Objects may span lines, or stand in one array."""
    return _records(path, read_text(path, LIMIT_MB))


def is_json(path: Path) -> bool:
    """By its name, or else by its first characters. Any other file may be a table."""
    if _SUFFIXES & {suffix.lower() for suffix in path.suffixes}:
        return True
    with path.open("rb") as file:
        packed = file.read(4) in (b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    return not packed and bool(re.match(r'\s*(\[\s*)?\{\s*"', read_text(path, LIMIT_MB)))


def read_passages(path: Path) -> list[tuple[str, Any]]:
    """Passages: objects with `text` or with `ctxs` in JSON Lines, or the paragraphs of plain text."""
    text = read_text(path, LIMIT_MB)
    if _SUFFIXES & {suffix.lower() for suffix in path.suffixes} or text.lstrip().startswith('{"'):
        groups = [(where, record.get("ctxs", [record])) for where, record in _records(path, text)]
        return [
            (where, passage) for where, group in groups for passage in (group if isinstance(group, list) else [group])
        ]
    paragraphs = re.split(r"\n\s*\n", text.strip())
    passages = paragraphs if len(paragraphs) > 1 else text.split("\n")
    if not text.strip():
        raise LimError(f"{path}: holds no passage")
    return [(str(path), {"text": passage}) for passage in passages if passage.strip()]


def _records(path: Path, text: str) -> list[tuple[str, dict[str, Any]]]:
    decoder, records = json.JSONDecoder(object_hook=_tidy), []
    line, counted, end = 1, 0, 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        where = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise LimError(f"{where}: not JSON ({getattr(error, 'msg', 'too deep or too large')})") from None
        for number, record in enumerate(value if isinstance(value, list) else [value], 1):
            if not isinstance(record, dict):
                raise LimError(f"{where}: a record must be a JSON object")
            records.append((f"{path}, record {number}" if isinstance(value, list) else where, record))
    if not records:
        raise LimError(f"{path}: holds no record")
    return records


def _tidy(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): _composed(value) for key, value in record.items()}


def _composed(value: Any) -> Any:
    """Escapes can hide decomposed accents, and halves of characters that no tokenizer takes."""
    if isinstance(value, str) and not value.isascii():
        return unicodedata.normalize("NFC", value.encode(errors="replace").decode())
    return [_composed(entry) for entry in value] if isinstance(value, list) else value
