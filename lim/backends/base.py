"""What an instrument may ask of a model, however that model is run."""

import math
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from lim.errors import LimError

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedTokenizerBase

#: With "internals", a back end also has the Hugging Face `model` and `tokenizer`.
Offer = Literal["replies", "log-probabilities", "internals"]


@dataclass(frozen=True)
class Prompt:
    request: str
    #: The start of the reply, written for the model. A model without a chat template gets "Answer:" if it is empty.
    lead: str = ""
    #: Further words of the reply that are written for the model, after `lead`.
    opening: str = ""
    #: Requests with their replies, which go first.
    examples: tuple[tuple[str, str], ...] = ()
    #: The most tokens that the reply may take.
    room: int = 100
    #: Whether a reply needs no further token.
    settled: Callable[[str], bool] = lambda reply: False


@dataclass(frozen=True)
class Answer:
    #: The greedy reply, and whether it ran out of room.
    reply: str
    cut: bool
    #: Of the expected answer, in nats.
    log_p: float
    #: In the prompt.
    tokens: int


@dataclass(frozen=True)
class Outline:
    """A model without its weights: enough to check input before any long work."""

    config: "PreTrainedConfig"
    tokenizer: "PreTrainedTokenizerBase"
    name: str
    #: The hub's commit; None for a folder or a model that came loaded.
    revision: str | None
    #: What its back end can give.
    offers: tuple[Offer, ...] = ("replies", "log-probabilities", "internals")

    @property
    def has_attention(self) -> bool:
        return hasattr(self.config.get_text_config(), "num_attention_heads")

    @property
    def context(self) -> int | None:
        """The most tokens that the model takes, where its config says."""
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    def check_tokens(self, ids: Sequence[int], source: str) -> None:
        """Refuse tokens that the model has no embedding for, and warn of a text that it cannot read."""
        if max(ids) >= getattr(self.config.get_text_config(), "vocab_size", math.inf):
            raise LimError(f"{self.name}: its tokenizer gives token {max(ids)}, which is beyond the model's vocabulary")
        # GPT-2 calls its end token unknown too, but that is never half of a text.
        if (share := ids.count(self.tokenizer.unk_token_id) / len(ids)) > 0.5:
            cause = f"{share:.0%} of its tokens are unknown to {self.name}, so the results say nothing about it"
            warnings.warn(f"{source}: {cause}", stacklevel=2)


class Backend(Protocol):
    @property
    def outline(self) -> Outline: ...

    def replies_to(self, prompts: Sequence[Prompt]) -> list[str]:
        """The greedy reply to each prompt."""

    def answers_to(self, prompts: Sequence[Prompt], expected: Sequence[str]) -> list[Answer]:
        """The greedy reply to each prompt, and how likely its expected answer is. Needs "log-probabilities"."""

    def in_use(self) -> AbstractContextManager[Any]:
        """Ask the model inside this block."""

    def facts(self) -> dict[str, Any]:
        """What a provenance record says about the model."""

    @property
    def fingerprint(self) -> str:
        """A digest of all that the model's answers depend on."""
