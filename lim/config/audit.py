"""Settings for probing pretrained models. `docs/audit.md` explains every key."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from lim.config.attention import TextSinkSettings
from lim.config.base import Settings
from lim.config.profiles import Precision, ProfileSettings, WindowSize, require_windows
from lim.errors import LimError, unknown
from lim.registry import added_instruments, load_instrument

BuiltInTask = Literal["key_value", "needle"]
Remedy = Literal["reorder", "rotary", "sink_ablation", "all"]
Ratio = Annotated[float, Field(ge=0.1, le=10)]


def _distinct_list(value: Any) -> Any:
    if isinstance(value, str | int):
        return (value,)
    if isinstance(value, list | tuple) and all(isinstance(entry, str | int) for entry in value):
        return tuple(dict.fromkeys(value))
    return value


class RetrievalSettings(Settings):
    tasks: tuple[BuiltInTask, ...] = Field(default=("key_value", "needle"), min_length=1)
    #: Tokens in a prompt with its answer. When unset, what fits the model, up to 1,024.
    lengths: tuple[Annotated[int, Field(ge=16, le=2**21)], ...] | None = Field(
        default=None, min_length=1, max_length=32
    )
    #: In place of `lengths`: the pairs, sentences or documents in a prompt.
    items: tuple[Annotated[int, Field(ge=2, le=100_000)], ...] | None = Field(default=None, min_length=1, max_length=32)
    #: With neither set: how often the length is halved, for a grid of shorter prompts.
    halvings: int = Field(default=2, ge=0, le=6)
    positions: int = Field(default=10, ge=2, le=200)
    trials: int = Field(default=20, ge=1, le=100_000)
    max_new_tokens: PositiveInt = 100
    seed: NonNegativeInt = 0

    #: "all" stands for those that suit the model.
    remedies: tuple[Remedy, ...] = ()
    #: Remedies run on the first so many trials; on all when unset.
    remedy_trials: PositiveInt | None = None
    #: How many of the best-ranked items move to the edges; all when unset.
    reorder_top: NonNegativeInt | None = None
    rotary_ratios: tuple[Ratio, Ratio] = (1.2, 1.8)
    ablation_mode: Literal["column", "head"] = "column"
    ablation_rate: float = Field(default=1.0, ge=0, le=1)

    _lists = field_validator("tasks", "lengths", "items", "remedies", mode="before")(_distinct_list)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.lengths and self.items:
            raise ValueError("give lengths or items, not both")
        if self.rotary_ratios[0] > self.rotary_ratios[1]:
            raise ValueError("rotary_ratios runs from the smaller ratio to the larger")
        return self

    @property
    def may_ablate(self) -> bool:
        return bool({"sink_ablation", "all"} & set(self.remedies))


class RecallSettings(Settings):
    tasks: tuple[Literal["free_recall", "running_span", "completion"], ...] = Field(
        default=("free_recall", "running_span", "completion"), min_length=1
    )
    list_length: int = Field(default=16, ge=7, le=128)
    #: Worked examples before each list.
    shots: int = Field(default=2, ge=0, le=8)
    trials: int = Field(default=100, ge=1, le=100_000)
    seed: NonNegativeInt = 0

    _lists = field_validator("tasks", mode="before")(_distinct_list)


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

    def full(self, dtype: str) -> ProfileSettings:
        return ProfileSettings.parse({**self.resolved(), "dtype": dtype})


class AuditSettings(Settings):
    models: tuple[str, ...] = ()
    dtype: Precision = "auto"
    retrieval: AuditRetrieval = AuditRetrieval()
    recall: AuditRecall = AuditRecall()
    sinks: AuditSinks = AuditSinks()
    profile: AuditProfile = AuditProfile()
    #: Instruments besides those four, each with its settings.
    instruments: dict[str, dict[str, Any] | None] = Field(default_factory=dict)

    _lists = field_validator("models", mode="before")(_distinct_list)

    @field_validator("instruments", mode="before")
    @classmethod
    def _names_alone(cls, value: Any) -> Any:
        value = _distinct_list(value or ())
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
        profile = self.profile.full(self.dtype).conductance()
        return {
            "sinks": self.sinks,
            "profile": profile,
            "recall": self.recall,
            "retrieval": self.retrieval,
        } | self.added()
