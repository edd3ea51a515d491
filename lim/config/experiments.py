"""An experiment is a grid: models x tasks x swept values x seeds."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from lim.config.base import Settings

#: How a condition names the seeds that `only_with_sinks` keeps.
WITH_SINKS = "those with a sink"


def _one_is_a_list(value: Any) -> Any:
    return (value,) if isinstance(value, str | int) else value


def _distinct(seeds: tuple[int, ...]) -> tuple[int, ...]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


Seeds = Annotated[
    tuple[NonNegativeInt, ...], Field(min_length=1), BeforeValidator(_one_is_a_list), AfterValidator(_distinct)
]
Names = Annotated[tuple[str, ...], Field(min_length=1), BeforeValidator(_one_is_a_list)]


class Experiment(Settings):
    models: Names
    tasks: Names
    #: Changes to the config's `data` and `training`, and to each model's shape, for this experiment alone.
    data: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    shape: dict[str, Any] = Field(default_factory=dict)
    #: Values to cross, by dotted key: `{data.ordered_share: [0, 0.1]}`. Keys joined by commas move together.
    sweep: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = Field(default_factory=dict)
    #: The config's when unset.
    seeds: Seeds | None = None
    #: Whether to ablate the sinks of this experiment's decoder-only models, and whether to measure them even if not.
    ablate: bool = True
    sinks: bool = False
    #: Report only the seeds that formed a sink, so that ablation can be judged where sinks form by chance.
    only_with_sinks: bool = False
    #: A sentence for the note under the experiment's own figure.
    note: str = ""
