"""What a text's script and language rule out."""

import re
from collections.abc import Sequence

from lim.errors import LimError, UnsuitableError

#: The letters of scripts that put no spaces between words: Thai to Khmer, and those of China and Japan.
SPACELESS = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff"
#: They make up about a fifth of English prose, and are rare in its neighbours.
_ENGLISH = re.compile(
    r"(?i)\W*(the|and|that|with|from|this|have|has|had|were|are|which|not|but|for|you|she|they|his|it)\W*"
)
_LEAST_ENGLISH = 0.04


def is_spaceless(words: Sequence[str]) -> bool:
    """Whether what lies between its spaces is mostly whole phrases. A text that has been segmented is not."""
    text = "".join(words)
    letters = len(re.findall(f"[{SPACELESS}]", text))
    return letters > len(text) / 3 and letters > 6 * len(words)


def require_spaces(where: object, words: Sequence[str]) -> None:
    if is_spaceless(words):
        raise UnsuitableError(f"{where}: its script puts no spaces between words; use windows of tokens (--unit token)")


def require_english(where: object, words: Sequence[str]) -> None:
    common = sum(bool(_ENGLISH.fullmatch(word)) for word in words)
    if common < _LEAST_ENGLISH * len(words):
        cure = "leave them out (in a config, profiles.word_classes: false)"
        raise LimError(f"{where}: does not read as English prose, and word classes are for English only; {cure}")
