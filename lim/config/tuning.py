"""Settings for tuning an adapter on retrieval. `docs/tuning.md` explains every key."""

from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from lim.config.audit import BuiltInTask, QuestionFiles, RetrievalSettings, TraceSettings, distinct_list
from lim.config.profiles import Precision


def _not_all_zero(weights: tuple[float, ...]) -> tuple[float, ...]:
    if not any(weights):
        raise ValueError("needs a weight above 0")
    return weights


#: Weights at evenly spaced places from a prompt's start to its end, with straight lines between them.
Demand = Annotated[tuple[NonNegativeFloat, ...], Field(max_length=1000), AfterValidator(_not_all_zero)]


class HeldOutSettings(RetrievalSettings):
    """What an adapter is trained on, and so what it is tested on."""

    tasks: tuple[BuiltInTask, ...] = Field(default=("key_value",), min_length=1)
    halvings: int = Field(default=0, ge=0, le=6)
    thinking_tokens: int | None = 0
    controls: bool = False
    #: When unset, the first built-in task that is not trained on.
    other_task: BuiltInTask | None = None
    #: When unset, twice the trained length where that fits, and else half.
    other_length: int | None = Field(default=None, ge=16, le=2**21)

    @model_validator(mode="after")
    def _plain(self) -> Self:
        if self.remedies or self.thinking_tokens != 0:
            raise ValueError("an adapter is tuned and tested on plain replies, without remedies or thinking_tokens")
        return self


class TuneSettings(HeldOutSettings):
    demand: Demand = (1.0,)
    steps: int = Field(default=30, ge=1, le=1_000_000)
    #: Contexts in a step. When unset, one of a built-in task or four of a file.
    batch_size: int | None = Field(default=None, ge=1, le=4096)
    #: The questions on each context of a built-in task.
    questions: int = Field(default=16, ge=1, le=200)
    learning_rate: PositiveFloat = 5e-4
    rank: int = Field(default=16, ge=1, le=1024)
    #: Draws the adapter's first weights and the training questions, and leaves the tests as they are.
    training_seed: NonNegativeInt = 0
    gradient_checkpointing: bool = False

    def held_out(self) -> HeldOutSettings:
        return HeldOutSettings.parse(self.model_dump(include=set(HeldOutSettings.model_fields)))


class TuningSettings(TuneSettings, QuestionFiles):
    """The workflow's adapters: one for each model, demand and seed."""

    models: tuple[str, ...] = ()
    #: By name. When unset, `demand` alone.
    demands: dict[str, Demand] = Field(default_factory=dict)
    dtype: Precision = "auto"
    #: With it, each model is traced before and after the first seed of the demand with this name.
    traced: str | None = None

    _models = field_validator("models", mode="before")(distinct_list)

    @model_validator(mode="after")
    def _traces_a_demand(self) -> Self:
        if self.traced and self.traced not in self.named_demands:
            raise ValueError(f"traced: '{self.traced}' is not one of the demands, {', '.join(self.named_demands)}")
        return self

    @property
    def named_demands(self) -> dict[str, tuple[float, ...]]:
        return self.demands or {demand_name(self.demand): self.demand}

    def of(self, demand: tuple[float, ...], seed: int) -> TuneSettings:
        keys = self.model_dump(include=set(TuneSettings.model_fields))
        return TuneSettings.parse(keys | {"demand": demand, "training_seed": seed})

    def trace(self) -> TraceSettings:
        shared = set(RetrievalSettings.model_fields) - {"trials", "positions"}
        return TraceSettings.parse(
            self.model_dump(include=shared) | {"positions": min(5, self.positions), "trials": min(3, self.trials)}
        )


def demand_name(demand: tuple[float, ...]) -> str:
    return "uniform" if len(set(demand)) == 1 else " ".join(f"{weight:g}" for weight in demand)
