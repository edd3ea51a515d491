"""The types of the public functions' arguments."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, TypedDict

Place = str | PathLike[str]
Places = Place | Iterable[Place]


class LoadedModel(Protocol):
    """A causal language model of transformers."""

    def get_output_embeddings(self) -> Any: ...


class Tokenizer(Protocol):
    """A tokenizer of transformers."""

    def get_vocab(self) -> dict[str, int]: ...


#: A Hugging Face name, a folder, or a loaded model, which is left as it was.
Model = Place | LoadedModel


class AskingKeys(TypedDict, total=False):
    system: str | None
    chat_template: bool
    thinking_tokens: int | None


class QuestionKeys(AskingKeys, total=False):
    tasks: str | Sequence[str]
    lengths: int | Sequence[int] | None
    items: int | Sequence[int] | None
    up_to: int | Literal["context"] | None
    halvings: int
    positions: int
    trials: int
    max_new_tokens: int
    seed: int
    needles: int
    hops: int
    columns: Mapping[str, str]


class TraceKeys(QuestionKeys, total=False):
    longest: int | None
    steps: int
    tolerance: float
    patched: int


class TuneKeys(QuestionKeys, total=False):
    demand: Sequence[float]
    steps: int
    batch_size: int | None
    questions: int
    learning_rate: float
    rank: int
    training_seed: int
    gradient_checkpointing: bool
    other_task: str | None
    other_length: int | None


class RemedyKeys(AskingKeys, total=False):
    max_new_tokens: int
    needles: int
    reorder_top: int | None
    votes: int
    sorting_rounds: int
    calibration_strength: float
    rotary_ratios: Sequence[float]


class RetrievalKeys(QuestionKeys, RemedyKeys, total=False):
    controls: bool
    remedies: str | Sequence[str]
    remedy_trials: int | None
    search_trials: int
    ranker_error: float
    ablation_mode: str
    ablation_rate: float


class RecallKeys(AskingKeys, total=False):
    tasks: str | Sequence[str]
    list_length: int
    shots: int
    trials: int
    seed: int
