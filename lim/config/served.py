"""How to reach a model behind an OpenAI-compatible server. `docs/endpoints.md` explains every key."""

import re
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, field_validator

from lim.config.base import Settings

KEY_VARIABLE = "OPENAI_API_KEY"


class Served(Settings):
    endpoint: str
    key_variable: str = KEY_VARIABLE
    tokenizer: str | None = None
    #: The most tokens that the model takes, where the server does not list that.
    context: int | None = Field(default=None, ge=16)
    concurrency: int = Field(default=8, ge=1, le=256)
    #: Seconds to wait for one reply.
    timeout: PositiveFloat = 300

    @field_validator("endpoint")
    @classmethod
    def _an_address(cls, address: str) -> str:
        """No message repeats it, since it may hold a secret."""
        parts = urlsplit(address.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an address such as http://localhost:8080/v1")
        if parts.username or parts.password or parts.query or parts.fragment:
            raise ValueError("results record the address, so it may hold no password or query; use key_variable")
        return re.sub(r"(/chat)?/completions$", "", address.strip().rstrip("/"))

    @field_validator("key_variable")
    @classmethod
    def _a_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("must be the name of an environment variable, not the key")
        return name

    def identity(self, *without: str) -> dict[str, Any]:
        """The answers do not depend on how they are fetched."""
        return super().identity("key_variable", "concurrency", "timeout", *without)
