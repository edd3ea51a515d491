"""Text files as people save them."""

import gzip
import math
import re
import unicodedata
import zlib
from pathlib import Path

import charset_normalizer

from lim.errors import LimError

MEGABYTE = 2**20
#: As Windows-1252, a list of accented words has a chaos of up to 0.5, and prose in another script 0.8 or more.
_MAX_CHAOS = 0.6
#: UTF-8's accents and typographic marks. After one bad byte, Windows-1252 is the only reading left of such a file.
_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80")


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
    readings = charset_normalizer.from_bytes(
        read_bytes(path, limit_mb),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        # Every valid reading is kept, for the library's own choice can be to garble UTF-8 that is rich in symbols.
        threshold=math.inf,
        preemptive_behaviour=False,
    )
    reading = min(readings, key=lambda one: one.encoding == "cp1252", default=None)
    if reading is None or _is_garbled(reading):
        raise LimError(f"{path}: does not look like UTF-8, UTF-16 with a BOM or Windows-1252; save it as UTF-8")
    return unicodedata.normalize("NFC", str(reading).replace("\r\n", "\n").replace("\r", "\n"))


def _is_garbled(reading: charset_normalizer.CharsetMatch) -> bool:
    """Nearly any bytes are valid Windows-1252, so that reading must also look like text."""
    foreign = reading.encoding == "cp1252" and (reading.chaos >= _MAX_CHAOS or _UTF8.search(reading.raw))
    return bool(foreign) or "\0" in str(reading)
