"""The back end for a model behind an OpenAI-compatible server. It imports no torch."""

import json
import math
import re
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from lim.backends.base import Answer, Outline
from lim.backends.endpoint import Completion, Endpoint
from lim.backends.prompts import (
    THINK,
    THINKING_TOKENS,
    THOUGHT,
    Manner,
    Prompt,
    messages,
    plain_text,
    thought_and_answer,
)
from lim.backends.threads import in_order
from lim.config.served import Served
from lim.errors import LimError, ServerError
from lim.store.paths import digest

#: About one token each, in most tokenizers.
_PIECES = re.compile(r"[A-Za-z]{1,7}|[\u00c0-\u052f]{1,3}|\d{1,2}|[^ ]")
#: A prompt counts as cut when the server read less than this share of what was expected.
_READ = 0.6
#: Estimated sizes are raised by this factor, so that a prompt near the context still fits.
_MARGIN = 1.03
_ALPHABET = Prompt("Say the alphabet.", lead="A B C D E")


def rough_tokens(text: str) -> int:
    return len(_PIECES.findall(text))


@dataclass(frozen=True)
class ServedOutline(Outline):
    """It has no `config`, and a `tokenizer` only if the user names one."""

    server: Any = None

    @property
    def has_attention(self) -> bool:
        return False

    @property
    def context(self) -> int | None:
        return self.server.context

    def is_chat(self, manner: Manner) -> bool:
        return manner.chat_template

    def begins_replies(self, manner: Manner) -> bool:
        return self.server.begins_replies(manner)

    def count(self, text: str) -> float:
        return super().count(text) if self.tokenizer else self.server.scale * rough_tokens(text)

    def size(self, prompt: Prompt, answer: str = "") -> int:
        if self.tokenizer:
            return super().size(prompt, answer)
        return math.ceil(_MARGIN * (self.server.overhead + self.count(f"{plain_text(prompt)} {answer}")))

    def as_sent(self, prompt: Prompt) -> str:
        if prompt.manner.chat_template and not prompt.examples:
            return prompt.request
        sent = self.server.sent(prompt)
        return sent if isinstance(sent, str) else json.dumps(sent, ensure_ascii=False)

    def calibrate(self, sample: Prompt) -> None:
        self.server.calibrate(sample)

    def check_prompt(self, prompt: Prompt, source: str) -> None:
        self.server.check_whole(prompt, source)


class Server:
    def __init__(self, name: str, settings: Served, offline: bool = False, tokenizer: Any = None) -> None:
        """`offline`, it sends nothing, and its sizes are guesses."""
        self.name, self.concurrency, self._settings, self._offline = name, settings.concurrency, settings, offline
        self._endpoint, self._thinks, self._trying = Endpoint(name, settings), False, threading.Lock()
        self._opens: bool | None = None
        #: The server counts `overhead` tokens for any prompt, and `scale` for each rough token.
        self.overhead, self.scale, self._scales = 0, 1.0, list[float]()
        tokenizer = _tokenizer(settings.tokenizer) if settings.tokenizer else tokenizer
        self.outline = ServedOutline(None, tokenizer, name, None, ("replies",), self)

    @cached_property
    def context(self) -> int | None:
        return self._settings.context or (None if self._offline else self._endpoint.context())

    def begins_replies(self, manner: Manner) -> bool:
        return not manner.chat_template or (not manner.thinking_tokens and not self._offline and self._continues)

    @cached_property
    def _continues(self) -> bool:
        """Whether it goes on from an assistant's message that comes last, as llama.cpp does.

        Other servers close that turn, which takes tokens, and start another.
        """
        asked = messages(_ALPHABET)
        alone = self._endpoint.complete(asked, 1, may_be_empty=True)
        begun = self._endpoint.complete([*asked, {"role": "assistant", "content": _ALPHABET.lead}], 2, True)
        added = (begun.tokens or 0) - (alone.tokens or 0)
        return 0 < added <= 6 and begun.text.removeprefix(_ALPHABET.lead).split()[:1] == ["F"]

    def sent(self, prompt: Prompt) -> str | list[dict[str, str]]:
        if not prompt.manner.chat_template:
            return plain_text(prompt)
        begun = bool(prompt.begun) and self.begins_replies(prompt.manner)
        return messages(prompt) + [{"role": "assistant", "content": prompt.begun}] * begun

    def calibrate(self, sample: Prompt) -> None:
        """Learn the server's count of tokens, from a prompt too short to be cut."""
        if self._offline:
            return
        bare = replace(sample, request="Hello.", examples=())
        rough = [rough_tokens(plain_text(prompt)) for prompt in (bare, sample)]
        few, many = (self._counted(prompt).tokens for prompt in (bare, sample))
        if not (few and many and many > few):
            warnings.warn(f"{self.name}: its server counts no tokens, so a cut prompt cannot be noticed", stacklevel=1)
            return
        self.scale = (many - few) / max(1, rough[1] - rough[0])
        self.overhead = max(0, round(few - self.scale * rough[0]))
        self._scales.append(self.scale)

    def check_whole(self, longest: Prompt, source: str) -> None:
        """Refuse a server that rejects the longest prompt, or that counts no more for it than for most of it."""
        if self._offline:
            return
        whole = self._counted(longest)
        cure = "choose smaller --lengths, or give the server a longer context"
        if whole.status in (400, 413, 422):
            raise ServerError(f"{source}: {self.name} refuses the longest prompt, with {whole.error}; {cure}")
        shorter = replace(longest, request=longest.request[max(40, len(longest.request) // 50) :] or "Hello.")
        fewer = self._counted(shorter).tokens if self._scales else None
        if self._scales and not (fewer and whole.tokens):
            warnings.warn(
                f"{source}: a request failed, so it is not known whether {self.name} reads prompts whole", stacklevel=1
            )
        if cause := self._cut_short(longest, whole.tokens, stuck=bool(fewer and fewer >= (whole.tokens or math.inf))):
            raise ServerError(f"{source}: {cause}; {cure}")

    def _counted(self, prompt: Prompt) -> Completion:
        return self._endpoint.complete(self.sent(prompt), 1, may_be_empty=True)

    def _cut_short(self, prompt: Prompt, read: int | None, stuck: bool = False) -> str:
        if not (read and self._scales):
            return ""
        rough = rough_tokens(plain_text(prompt))
        if stuck or read < _READ * min(self._scales) * rough:
            sent = self.overhead + self.scale * rough
            return f"the server cut the prompt silently: it read {read:,} tokens of about {sent:,.0f}"
        return ""

    def replies_to(self, prompts: Sequence[Prompt]) -> list[str | None]:
        with in_order(self._answer, prompts, min(len(prompts), self.concurrency)) as answers:
            return [None if got.error or (got.cut and not got.reply.strip()) else got.reply for got in answers]

    def answers_to(self, prompts: Sequence[Prompt], expected: Sequence[str]) -> list[Answer]:
        answers = []
        for prompt in prompts:
            started, got = time.perf_counter(), self._answer(prompt)
            answers.append(replace(got, seconds=time.perf_counter() - started))
        return answers

    def _answer(self, prompt: Prompt) -> Answer:
        sent, budget = self.sent(prompt), prompt.manner.budget
        thinking = self._thinks or prompt.manner.thinking_tokens is not None
        got = self._endpoint.complete(sent, self._room(prompt, budget * thinking))
        begun = prompt.begun if isinstance(sent, list) and sent[-1]["role"] == "assistant" else ""
        thought, reply = thought_and_answer(got.text.removeprefix(begun))
        marked = got.thinks or reply != got.text.removeprefix(begun)
        if got.cut and budget and not (marked or begun) and isinstance(sent, list) and self._opens_thoughts(prompt):
            marked, thought, reply = True, got.text, ""
        if got.cut and marked and not thinking:
            self._thinks = True
            return self._answer(prompt)
        if error := got.error or self._cut_short(prompt, got.tokens):
            return Answer("", False, math.nan, self.outline.size(prompt), error=error)
        return Answer(reply, got.cut, math.nan, got.tokens or self.outline.size(prompt), got.thought or thought)

    def _opens_thoughts(self, prompt: Prompt) -> bool:
        """Whether the server's template does, so that only their end marks them. One long reply tells."""
        with self._trying:
            if self._opens is None:
                room = self._room(prompt, max(prompt.manner.budget, THINKING_TOKENS))
                text = self._endpoint.complete(self.sent(prompt), room).text
                self._opens = THOUGHT in text and THINK not in text
            return self._opens

    def _room(self, prompt: Prompt, thinking: int) -> int:
        """Some servers refuse a request whose reply could pass the end of the context."""
        wanted = prompt.room + thinking
        if not self.context or len(plain_text(prompt).encode()) + self.overhead + wanted < self.context:
            return wanted
        return max(1, min(wanted, self.context - self.outline.size(prompt)))

    def in_use(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def facts(self) -> dict[str, Any]:
        unknown = dict.fromkeys(("parameters", "revision", "dtype"))
        sampled = {"sampled": True} if "temperature" in self._endpoint.refused else {}
        where = {
            "device": self._settings.endpoint,
            **self._settings.model_dump(include={"key_variable"}, exclude_defaults=True),
        }
        return {"model": self.name, "family": "served", **where, **unknown, **sampled}

    @property
    def fingerprint(self) -> str:
        """What runs behind the address cannot be known, but a change shows in the sizes of prompts."""
        return digest([self.name, self._settings.identity(), self.overhead, self._scales])


def _tokenizer(name: str) -> Any:
    from lim.backends.hub import tokenizer_folder

    folder = tokenizer_folder(name)

    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise LimError(f"tokenizer: {name} cannot be loaded: {str(error).strip().partition(chr(10))[0]}") from None
