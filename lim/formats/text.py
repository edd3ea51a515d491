"""Text files as people save them."""

import codecs
import gzip
import unicodedata
import zlib
from pathlib import Path

from lim.errors import LimError

MEGABYTE = 2**20


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """A file's contents, unpacked if they are gzipped, and refused beyond `limit_mb` megabytes."""
    try:
        with path.open("rb") as file:
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            data = (gzip.GzipFile(fileobj=file) if packed else file).read(limit_mb * MEGABYTE + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LimError(f"{path}: damaged gzip file ({error})") from None
    except OSError as error:
        raise LimError(f"{path}: {error.strerror}") from None
    if len(data) > limit_mb * MEGABYTE:
        raise LimError(f"{path}: holds more than the limit of {limit_mb} MB")
    return data


def read_text(path: Path, limit_mb: int) -> str:
    """Text in UTF-8, UTF-16 with a BOM or Windows-1252, with `\\n` line ends and composed accents."""
    data = read_bytes(path, limit_mb)
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if marked else ("utf-8-sig", "cp1252"):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))
    raise LimError(f"{path}: not text in UTF-8, UTF-16 with a BOM or Windows-1252; save it as UTF-8")
