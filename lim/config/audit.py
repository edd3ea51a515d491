"""Settings for probing pretrained models. `docs/audit.md` and `docs/retrieval.md` explain every key."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from lim.config.attention import TextSinkSettings
from lim.config.base import Settings
from lim.config.profiles import ANCHORED, Precision, ProfileSettings, WindowSize, require_windows
from lim.config.served import Served
from lim.errors import LimError, unknown
from lim.registry import added_instruments, load_instrument

BuiltInTask = Literal["key_value", "needle", "multi_needle", "chain", "near_miss", "indirect"]
Remedy = Literal[
    "reorder", "fallible_reorder", "voting", "attention_sorting", "calibration", "rotary", "sink_ablation", "all"
]
#: What "all" stands for: the remedies that read each prompt once.
_ALL = ("reorder", "rotary", "sink_ablation")
QUESTION_FILES = ("data", "distractors", "template", "scores")
COLUMNS = ("question", "answer", "passage", "title")
Ratio = Annotated[float, Field(ge=0.1, le=10)]


def distinct_list(value: Any) -> Any:
    if isinstance(value, str | int):
        return (value,)
    if isinstance(value, list | tuple) and all(isinstance(entry, str | int) for entry in value):
        return tuple(dict.fromkeys(value))
    return value


class AskingSettings(Settings):
    system: str | None = None
    #: Without it, a chat model gets plain text, and a server is asked for plain completions.
    chat_template: bool = True
    #: What a reasoning model may spend before its reply. When unset, it is asked not to think.
    thinking_tokens: int | None = Field(default=None, ge=0, le=2**20)


class RetrievalSettings(AskingSettings):
    tasks: tuple[BuiltInTask, ...] = Field(default=("key_value", "needle"), min_length=1)
    #: Tokens in a prompt with its answer. When unset, what fits the model, up to 1,024.
    lengths: tuple[Annotated[int, Field(ge=16, le=2**21)], ...] | None = Field(
        default=None, min_length=1, max_length=32
    )
    #: In place of `lengths`: the pairs, sentences or documents in a prompt.
    items: tuple[Annotated[int, Field(ge=2, le=100_000)], ...] | None = Field(default=None, min_length=1, max_length=32)
    #: In place of both: this many tokens, or the model's whole context, and each half of that down to 512.
    up_to: Annotated[int, Field(ge=16, le=2**21)] | Literal["context"] | None = None
    #: With none of them set: how often the length is halved, for a grid of shorter prompts.
    halvings: int = Field(default=2, ge=0, le=6)
    positions: int = Field(default=10, ge=2, le=200)
    trials: int = Field(default=20, ge=1, le=100_000)
    max_new_tokens: PositiveInt = 100
    seed: NonNegativeInt = 0
    #: The numbers that `multi_needle` asks for, and the facts that `chain` joins.
    needles: int = Field(default=3, ge=2, le=16)
    hops: int = Field(default=2, ge=2, le=16)
    #: The names of a data file's columns, where they are not these.
    columns: dict[str, str] = Field(default_factory=dict)
    #: Whether questions on documents are also put without any, and with the right one alone.
    controls: bool = True

    #: "all" stands for those of `_ALL` that suit the model.
    remedies: tuple[Remedy, ...] = ()
    #: Remedies run on the first so many trials; on all when unset.
    remedy_trials: PositiveInt | None = None
    #: Further trials, on which each remedy's settings are chosen. Without any, the settings below are used.
    search_trials: int = Field(default=0, ge=0, le=100_000)
    #: How many of the best-ranked items move to the edges; all when unset.
    reorder_top: NonNegativeInt | None = None
    ranker_error: float = Field(default=0.3, ge=0, le=1)
    votes: int = Field(default=5, ge=1, le=100)
    sorting_rounds: int = Field(default=1, ge=0, le=10)
    calibration_strength: float = Field(default=1.0, ge=0, le=4)
    rotary_ratios: tuple[Ratio, Ratio] = (1.2, 1.8)
    ablation_mode: Literal["column", "head"] = "column"
    ablation_rate: float = Field(default=1.0, ge=0, le=1)

    _lists = field_validator("tasks", "lengths", "items", "remedies", mode="before")(distinct_list)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(sizes := [name for name in ("lengths", "items", "up_to") if getattr(self, name)]) > 1:
            raise ValueError(f"give {sizes[0]} or {sizes[1]}, not both")
        for role in set(self.columns) - set(COLUMNS):
            raise ValueError(f"columns: {unknown('role', role, COLUMNS)}")
        if self.rotary_ratios[0] > self.rotary_ratios[1]:
            raise ValueError("rotary_ratios runs from the smaller ratio to the larger")
        if self.search_trials and not self.remedies:
            raise ValueError("search_trials are for choosing the settings of remedies, but none is named")
        return self

    def stated_lengths(self, context: int) -> list[int]:
        """Those of `lengths` or `up_to`, shortest first."""
        if self.up_to is None:
            return sorted(self.lengths or ())
        longest = context if self.up_to == "context" else self.up_to
        return sorted({longest} | {half for times in range(1, 13) if (half := longest >> times) >= 512})

    @property
    def wanted_remedies(self) -> set[str]:
        return {name for named in self.remedies for name in (_ALL if named == "all" else (named,))}

    @property
    def may_ablate(self) -> bool:
        return "sink_ablation" in self.wanted_remedies


class TraceSettings(RetrievalSettings):
    tasks: tuple[BuiltInTask, ...] = Field(default=("key_value",), min_length=1)
    halvings: int = Field(default=0, ge=0, le=6)
    trials: int = Field(default=3, ge=1, le=100_000)
    thinking_tokens: int | None = 0
    controls: bool = False
    #: With it, only the longest of the stated lengths is traced, and at no more than so many tokens.
    longest: Annotated[int, Field(ge=16)] | None = None
    #: No interval of the integral is narrower than one over this.
    steps: int = Field(default=32, ge=1, le=4096)
    tolerance: PositiveFloat = 0.05
    #: So many positions of the first trial are also measured by patching.
    patched: int = Field(default=3, ge=0, le=200)

    @model_validator(mode="after")
    def _plain(self) -> Self:
        if self.remedies or self.thinking_tokens != 0:
            raise ValueError("a trace is of the plain model's first token, without remedies or thinking_tokens")
        return self

    def within(self, context: int | None) -> Self:
        if self.longest and (lengths := self.stated_lengths(context or self.longest)):
            return self.changed({"lengths": min(lengths[-1], self.longest), "up_to": None})
        return self


class RecallSettings(AskingSettings):
    tasks: tuple[Literal["free_recall", "running_span", "completion"], ...] = Field(
        default=("free_recall", "running_span", "completion"), min_length=1
    )
    list_length: int = Field(default=16, ge=7, le=128)
    #: Worked examples before each list.
    shots: int = Field(default=2, ge=0, le=8)
    trials: int = Field(default=100, ge=1, le=100_000)
    seed: NonNegativeInt = 0

    _lists = field_validator("tasks", mode="before")(distinct_list)


class AuditRetrieval(RetrievalSettings):
    """An audit spends its time on one long prompt size, where the intervals then show something."""

    tasks: tuple[BuiltInTask, ...] = Field(default=("key_value",), min_length=1)
    halvings: int = Field(default=0, ge=0, le=6)
    remedies: tuple[Remedy, ...] = ("all",)
    remedy_trials: PositiveInt | None = 8


class AuditRecall(RecallSettings):
    trials: int = Field(default=12, ge=1, le=100_000)


class AuditSinks(TextSinkSettings):
    samples: int = Field(default=20, ge=1, le=100_000)


class AuditProfile(Settings):
    window: WindowSize = 10
    max_windows: PositiveInt = 20
    steps: int | None = Field(default=32, ge=1, le=100_000)

    @model_validator(mode="after")
    def _a_word_at_every_position(self) -> Self:
        require_windows(self.window, self.max_windows)
        return self

    def readings(self, dtype: str) -> dict[str, ProfileSettings]:
        """The paper's, and the one that converges on more models."""
        papers = ProfileSettings.parse({**self.resolved(), "dtype": dtype})
        return {"profile": papers, "anchored": papers.changed(ANCHORED)}


class AuditTrace(Settings):
    """The questions are those of the audit's retrieval: its first task, at its greatest length, and no more."""

    #: 0 leaves the trace out.
    trials: int = Field(default=2, ge=0, le=100_000)
    positions: int = Field(default=5, ge=2, le=200)
    longest: int = Field(default=4096, ge=16)
    steps: int = Field(default=32, ge=1, le=4096)
    patched: int = Field(default=2, ge=0, le=200)

    def of(self, asked: RetrievalSettings) -> TraceSettings:
        shared = {"system", "chat_template", "lengths", "up_to", "max_new_tokens", "seed", "needles", "hops", "columns"}
        keys = asked.model_dump(include=shared) | {"tasks": asked.tasks[:1], "items": asked.items and max(asked.items)}
        fewer = {key: min(getattr(self, key), getattr(asked, key)) for key in ("trials", "positions")}
        return TraceSettings.parse(keys | self.resolved() | fewer)


class QuestionFiles(Settings):
    """In the workflow, the paths of a user's own questions, passages and prompt."""

    data: str | None = None
    distractors: str | None = None
    template: str | None = None

    @property
    def files(self) -> dict[str, str]:
        return {role: path for role in QUESTION_FILES if (path := getattr(self, role, None))}


class AuditSettings(QuestionFiles):
    models: tuple[str, ...] = ()
    #: Further models, behind servers, by the names that those know them by.
    served: dict[str, Served] = Field(default_factory=dict)
    dtype: Precision = "auto"
    #: The path of a ranker's scores.
    scores: str | None = None
    retrieval: AuditRetrieval = AuditRetrieval()
    recall: AuditRecall = AuditRecall()
    sinks: AuditSinks = AuditSinks()
    profile: AuditProfile = AuditProfile()
    trace: AuditTrace = AuditTrace()
    #: Instruments besides those, each with its settings.
    instruments: dict[str, dict[str, Any] | None] = Field(default_factory=dict)

    _lists = field_validator("models", mode="before")(distinct_list)

    @field_validator("instruments", mode="before")
    @classmethod
    def _names_alone(cls, value: Any) -> Any:
        value = distinct_list(value or ())
        return dict.fromkeys(map(str, value)) if isinstance(value, list | tuple) else value

    def added(self) -> dict[str, Settings]:
        """The settings of each of `instruments`."""
        for name in self.instruments:
            if name not in added_instruments():
                raise LimError(f"instruments: {unknown('further instrument', name, added_instruments())}")
        return {
            name: load_instrument(name).Settings.parse(keys or {}, f"instruments.{name}")
            for name, keys in self.instruments.items()
        }

    def parts(self) -> dict[str, Settings]:
        """The settings of every instrument. Those that depend most on the architecture run first, to fail early."""
        profiles = {name: own.conductance() for name, own in self.profile.readings(self.dtype).items()}
        parts = {"sinks": self.sinks, **profiles, "recall": self.recall, "retrieval": self.retrieval}
        return parts | ({"trace": self.trace.of(self.retrieval)} if self.trace.trials else {}) | self.added()
