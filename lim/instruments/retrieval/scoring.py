"""Whether a reply gives an answer: by the rule of Liu et al. (2023), and as a reader would judge it."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from lim.texts.language import SPACELESS

#: With Korean, which joins its particles to a word.
UNSPACED = f"{SPACELESS}\uac00-\ud7af"
#: What Markdown puts around an answer.
MARKUP = "*_`\"'“„«#> \t\u00a0"
_LETTER = rf"[^\W{UNSPACED}]"
_APOSTROPHES, _DASHES = "'\u2019\u2018\u02bc\u00b4", "-\u2010\u2011\u2012\u2013\u2014\u2212"
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?:[,\u00a0\u202f\u2009]\d{3})+(?!\d)")
_ITEM = re.compile(r"\s*(?:[-*+•|]|\d{1,3}[.)])\s")
_PREAMBLE = re.compile(
    r"\s*(?:#.*|```\w*|[\W_]*|(?i:sure|certainly|of course|okay|\W*answer)\W*|.*[:\uff1a][*_\s]*|.*\bhere is what.*)"
)
_SENTENCE_END = re.compile(r"(?<!\d)[.!?。]|[.!?]\s")


def normalised(text: str) -> str:
    """As Liu et al. compare: lower case, without ASCII punctuation or articles, and with single spaces."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(_ARTICLE.sub(" ", bare).split())


class _Spaces(dict[int, str]):
    """For `str.translate`: punctuation becomes a space, and apostrophes and invisible marks nothing."""

    def __missing__(self, code: int) -> str:
        mark, kind = chr(code), unicodedata.category(chr(code))
        parts = mark != "." and (kind[0] in "PZ" or mark in string.punctuation + _DASHES)
        self[code] = "" if mark in _APOSTROPHES or kind == "Cf" else " " if parts else mark
        return self[code]


_SPACES = _Spaces()


def whole_numbers(text: str) -> str:
    return _THOUSANDS.sub(lambda number: re.sub(r"\D", "", number[0]), text)


def folded(text: str) -> str:
    """Words with single spaces, in one case and form. Of punctuation only decimal points stay."""
    bare = unicodedata.normalize("NFKC", whole_numbers(text).replace("\u00b4", "'")).casefold()
    bare = re.sub(r"(?<!\S)(?<!\d )[-\u2212](?=\d)", "minus ", bare)
    return " ".join(re.sub(r"(?<!\d)\.|\.(?!\d)", " ", bare).translate(_SPACES).split())


@lru_cache(maxsize=4096)
def _pattern(answer: str) -> re.Pattern[str] | None:
    """Spaces and articles may come and go, and a word may be plural, but numbers and words are whole."""
    if not (words := _ARTICLE.sub(" ", text := folded(answer)).split()):
        return None
    words += ["a"] * text.endswith(" a")  # as in "Vitamin A"
    body = _loose(words[0])
    for previous, word in pairwise(words):
        apart = previous[-1].isdigit() and word[0].isdigit() and not re.match(r"\d{3}(?!\d)", word)
        body += (" " if apart else "(?: (?:a|an|the))? ?") + _loose(word)
    first, last = words[0][0], words[-1][-1]
    before = rf"(?<!{_LETTER})" * bool(re.match(_LETTER, first)) + r"(?<!\d\.)" * first.isdigit()
    plural = "(?:e?s)?" * (len("".join(words)) > 3 and len(words[-1]) > 1)
    word_ends = rf"{plural}(?!{_LETTER})" * bool(re.match(_LETTER, last))
    return re.compile(before + body + (r"(?:\.0+)?(?!\.?\d)" if last.isdigit() else word_ends))


def _loose(word: str) -> str:
    return " ?".join(map(re.escape, re.findall(r"[\d.]+|.", word)))


def named(text: str, answers: Iterable[str]) -> list[str]:
    """The answers that a text holds. One that is only an article or a sign, such as "A", must stand alone."""
    words = folded(text)
    alone = text.lower().split() + [word.strip(f"{MARKUP}.") for word in text.lower().split()]
    return [one for one in answers if (found.search(words) if (found := _pattern(one)) else one.lower() in alone)]


def as_spelt(answer: str, passage: str) -> str:
    """The answer with the dashes, apostrophes and spaces that it has in the passage, which a model would copy."""
    answer = " ".join(answer.split())
    kinds = dict.fromkeys(_APOSTROPHES, f"[{_APOSTROPHES}]") | {" ": r"\s+"}
    kinds |= dict.fromkeys(_DASHES, rf" ?[{_DASHES}]+ ?")
    loose = "".join(kinds.get(mark) or re.escape(mark) for mark in answer)
    return answer if answer in passage or not (found := re.search(loose, passage)) else found[0].strip()


class Statement(NamedTuple):
    """The part of a reply that answers: a line, and the lines that go on with it as a list would."""

    lines: list[str]
    #: Whether further words could not change that.
    complete: bool

    @property
    def items(self) -> list[str]:
        """Without their marks, if it is a list."""
        return [line[mark.end() :] for line in self.lines if (mark := _ITEM.match(line))]


def is_preamble(line: str) -> bool:
    return bool(_PREAMBLE.fullmatch(line))


def statement(reply: str, passed_over: Callable[[str], bool], wary: bool = False) -> Statement:
    """From the first line that is not `passed_over`. If `wary`, even a plain first line may begin a list."""
    lines = reply.split("\n")
    first = next((number for number, line in enumerate(lines) if line.strip() and not passed_over(line)), None)
    if first is None:
        return Statement([], False)
    listed, introduced = _ITEM.match(lines[first]), bool("".join(lines[:first]).strip())
    if not (listed or introduced or wary):
        return Statement([lines[first]], first < len(lines) - 1)
    for number, line in enumerate(lines[first + 1 :], first + 1):
        if listed:
            goes_on = not line.strip() or bool(_ITEM.match(line))
        else:
            goes_on = bool(line.strip()) and (introduced or _form(line) == _form(lines[first]))
        if not goes_on:
            return Statement(lines[first:number], number < len(lines) - 1)
    return Statement(lines[first:], False)


def through_sentence(line: str, holds: Callable[[str], object]) -> str | None:
    """A line up to the first end of a sentence at which it `holds` something."""
    return next((line[: end.end()] for end in _SENTENCE_END.finditer(line) if holds(line[: end.end()])), None)


def _form(line: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+(-[^\W\d]+)?", "a", line.strip(" ,.")))
