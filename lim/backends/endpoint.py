"""Requests to an OpenAI-compatible server. Its key goes to its address alone, and into no message."""

import json
import os
import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lim.config.served import KEY_VARIABLE, Served
from lim.errors import ServerError

#: The client waits as the server advises, or else from half a second up to eight.
RETRIES = 5
#: How often a reply that is empty or malformed is asked for, and the failures in a row that stop a run.
_TRIES, _FAILURES = 3, 24
_CONTEXT_KEYS = ("max_model_len", "context_length", "context_window", "n_ctx")


@dataclass(frozen=True)
class Completion:
    text: str = ""
    #: Reasoning that the server has set apart, and whether there was any, even if hidden.
    thought: str = ""
    thinks: bool = False
    cut: bool = False
    #: In the prompt, by the server's count.
    tokens: int | None = None
    #: Why there is no reply, and the HTTP status if the server gave one.
    error: str = ""
    status: int | None = None


class Endpoint:
    def __init__(self, name: str, settings: Served) -> None:
        self.name, self.settings = name, settings
        self._key = os.environ.get(settings.key_variable, "").strip()
        if not self._key and settings.key_variable != KEY_VARIABLE:
            raise ServerError("key_variable: no such variable is set; give the variable's name, not the key")
        if not (self._key.isascii() and self._key.isprintable()):
            raise ServerError(f"{settings.key_variable}: holds characters that no key has")
        #: Arguments that this server has refused.
        self.refused: set[str] = set()
        self.answered, self._failures, self._lock = False, 0, threading.Lock()

    @cached_property
    def _client(self) -> Any:
        import openai  # a second to import

        return openai.OpenAI(
            base_url=self.settings.endpoint,
            api_key=self._key or "none",
            timeout=openai.Timeout(self.settings.timeout, connect=10),
            max_retries=RETRIES,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def context(self) -> int | None:
        """The model's context, if the server lists it. vLLM, llama.cpp, OpenRouter and Groq each have a key for it."""
        import openai

        try:
            listed = json.loads(self._client.with_options(max_retries=1).models.with_raw_response.list().text)["data"]
            (entry,) = [one for one in listed if one["id"] == self.name] or listed
            stated = entry | (entry.get("meta") or {})
            return next((int(stated[key]) for key in _CONTEXT_KEYS if stated.get(key)), None)
        except (openai.APIError, ValueError, LookupError, TypeError):
            return None

    def complete(self, prompt: str | list[dict[str, str]], room: int, may_be_empty: bool = False) -> Completion:
        """One greedy reply, to plain text or to messages. It raises only when further requests would be in vain."""
        for _ in range(_TRIES):
            got = self._request(prompt, room)
            if not (got.error or got.text.strip() or got.cut or may_be_empty):
                got = Completion(error="an empty reply", status=200)
            if got.status != 200 or not got.error:
                break
        with self._lock:
            self._failures = self._failures + 1 if got.error else 0
            self.answered |= not got.error
            if self._failures >= _FAILURES:
                cause = f"{_FAILURES} requests in a row failed, the last with {got.error}"
                raise ServerError(f"{self.settings.endpoint}: {cause}; the same command goes on from here")
        return got

    def _request(self, prompt: str | list[dict[str, str]], room: int) -> Completion:
        import openai

        body: dict[str, Any] = {"model": self.name, "prompt" if isinstance(prompt, str) else "messages": prompt}
        body["max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"] = room
        body |= {} if "temperature" in self.refused else {"temperature": 0}
        try:
            path = "/completions" if isinstance(prompt, str) else "/chat/completions"
            return self._read(self._client.post(path, body=body, cast_to=bytes))
        except openai.APIStatusError as error:
            # OpenAI's reasoning models take neither.
            if (
                error.param in ("max_tokens", "temperature")
                and error.param in body
                and "unsupported" in str(error.code)
            ):
                self.refused.add(error.param)
                return self._request(prompt, room)
            return self._refusal(error.status_code, error.body, isinstance(prompt, str))
        except openai.APITimeoutError:
            return Completion(error=f"no reply within {self.settings.timeout:g} s")
        except openai.APIConnectionError as error:
            cause = f"no connection ({self._safe(error.__cause__)[:100]})"
            if not self.answered:
                raise ServerError(f"{self.settings.endpoint}: {cause}; is the server running?") from None
            return Completion(error=cause)

    def _refusal(self, status: int, body: object, plain: bool) -> Completion:
        said = " ".join(self._safe(body.get("message", body) if isinstance(body, dict) else body or "").split())
        cause = f"status {status}{said and f' ({said[:200]})'}"
        if status in (401, 402, 403):
            cure = f"check the key in {self.settings.key_variable}"
        elif status in (404, 405):
            cure = "check the model's name, and the address, which usually ends in /v1"
            cure += ", and that the server has plain completions" * plain
        elif 300 <= status < 400:
            cure = "redirects are not followed, so give the final address"
        else:
            return Completion(error=cause, status=status)
        raise ServerError(f"{self.settings.endpoint}: {cause}; {cure}")

    def _read(self, raw: bytes) -> Completion:
        try:
            reply = json.loads(raw)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            message = choice.get("message") or {"content": choice["text"]}
            text = message.get("content") or message.get("refusal") or ""
            text = text if isinstance(text, str) else "".join(part.get("text", "") for part in text)
            thought = message.get("reasoning_content") or message.get("reasoning") or ""
            thinks = bool(thought or (usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
            tokens, ending = int(usage.get("prompt_tokens") or 0) or None, choice.get("finish_reason")
        except (ValueError, LookupError, TypeError, AttributeError):
            return Completion(error="a malformed reply", status=200)
        if ending in ("content_filter", "error", "abort"):
            return Completion(error=f"a reply that ended with '{ending}'", status=200)
        return Completion(self._safe(text), self._safe(thought), thinks, ending == "length", tokens)

    def _safe(self, said: object) -> str:
        """Servers echo keys, and JSON can hold halves of characters. A key such as "x" is a placeholder."""
        text = str(said).encode(errors="replace").decode()
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
