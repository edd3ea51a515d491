"""Settings for finding attention sinks and ablating them. `docs/sinks.md` explains every key."""

from typing import Literal

from pydantic import Field, PositiveInt, field_validator

from lim.config.base import Settings


class SinkSettings(Settings):
    threshold: float = Field(default=0.8, gt=0, lt=1)
    trials: PositiveInt = 200
    #: How many heads stand in for the sinks when none passes the threshold.
    strongest: PositiveInt = 2


class AblationSettings(Settings):
    modes: tuple[Literal["column", "head", "layer"], ...] = Field(default=("column", "head", "layer"), min_length=1)
    rate: float = Field(default=1.0, ge=0, le=1)
    renormalise: bool = False
    trials: PositiveInt = 500
    #: List positions at which `column` is repeated; a few evenly spaced ones when unset.
    positions: tuple[PositiveInt, ...] | None = None

    @field_validator("modes", "positions", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return (value,) if isinstance(value, str | int) else value


class TextSinkSettings(Settings):
    """Sinks of a pretrained model, on consecutive chunks of a text."""

    length: int = Field(default=64, ge=2, le=16_384)
    samples: int = Field(default=100, ge=1, le=100_000)
    threshold: float = Field(default=0.8, gt=0, lt=1)
    #: Whether each sample begins with the model's start token.
    start_token: bool = False
