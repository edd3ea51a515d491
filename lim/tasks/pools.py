"""The items that lists are drawn from."""

import re
import string
import sys
from itertools import islice
from pathlib import Path

import numpy as np

from lim.errors import LimError
from lim.formats.text import read_text

_MARKER = re.compile(r"<(pad|unk|SoS|EoS|end|sep|blank|RECALL_\d+)>")


def nouns(size: int, rng: np.random.Generator, file: Path | None = None) -> tuple[str, ...]:
    """A random pool from a file with one noun on each line, or else from wonderwords."""
    words = _file_nouns(file) if file else _packaged_nouns()
    if len(words) < size:
        source = file or "the built-in noun list"
        raise LimError(f"data.pool_size: {size} is more than the {len(words)} distinct nouns in {source}")
    return tuple(words[index] for index in np.sort(rng.choice(len(words), size, replace=False)))


def symbols(size: int) -> tuple[str, ...]:
    """Single characters: ASCII's letters, digits and punctuation, then the letters of other scripts."""
    ascii_symbols = string.ascii_uppercase + string.digits + string.ascii_lowercase + string.punctuation
    letters = (letter for letter in map(chr, range(0xC0, sys.maxunicode)) if letter.isalpha())
    return (*ascii_symbols[:size], *islice(letters, max(0, size - len(ascii_symbols))))


def _file_nouns(file: Path) -> list[str]:
    # The tokenizer splits at spaces, and an item must stay one token.
    words = ["_".join(line.split()) for line in read_text(file, limit_mb=20).split("\n") if line.strip()]
    for word in words:
        if _MARKER.search(word):
            raise LimError(f"{file}: {word[:40]!r} holds one of the tasks' own markers, so it cannot be an item")
    return list(dict.fromkeys(words))


def _packaged_nouns() -> list[str]:
    from wonderwords import RandomWord, filter_profanity

    return sorted(set(filter_profanity(RandomWord().filter(include_categories=["noun"], regex="[a-z]+"))))
