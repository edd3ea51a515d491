"""Settings of the layer profiles."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from lim.config.base import Settings

#: A window needs a start and an end, and its cost grows with the square of its length.
WindowSize = Annotated[int, Field(ge=2, le=1000)]
Score = Literal["absolute", "l2", "signed", "magnitude"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
#: The reading under which the integral converges on the most models.
ANCHORED = {"anchor": True, "baseline": "token: ..."}
_DEFAULT_STEPS = {"adaptive": 64, "captum": 50}


class WindowSettings(Settings):
    """Which inputs the model sees, and what they are compared with."""

    window: WindowSize = 10
    max_windows: PositiveInt | None = None
    leading_space: bool = False
    baseline: str = "zero"
    #: Whether a start token goes before each window, and keeps its embedding along the path.
    anchor: bool = False
    #: What `window` and `stride` count.
    unit: Literal["word", "token"] = "word"
    stride: PositiveInt = 1

    @field_validator("baseline")
    @classmethod
    def _known_baseline(cls, baseline: str) -> str:
        if baseline in ("zero", "mean") or (baseline.startswith("token:") and baseline != "token:"):
            return baseline
        raise ValueError(f"must be 'zero', 'mean' or 'token:<text>', not {baseline!r}")

    @model_validator(mode="after")
    def _no_space_before_tokens(self) -> Self:
        if self.leading_space and self.unit == "token":
            raise ValueError("leading_space is for windows of words; a window of tokens is not tokenised again")
        return self

    @property
    def least_units(self) -> int:
        """At a stride of 1 a profile is a mean over the words that were seen at every position."""
        return 2 * self.window - 1 if self.stride == 1 else self.window


class RuleSettings(Settings):
    """How the integral is taken."""

    rule: Literal["adaptive", "captum"] = "adaptive"
    #: The intervals of the `captum` rule, or the most that `adaptive` may use.
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None
    #: The largest completeness error of a window that counts as converged.
    tolerance: PositiveFloat = 0.05
    #: "captum" runs Captum itself, layer by layer, as a reference.
    engine: Literal["auto", "captum"] = "auto"

    @model_validator(mode="after")
    def _captum_has_one_rule(self) -> Self:
        if self.engine == "captum" and self.rule != "captum":
            raise ValueError("the engine 'captum' has only the rule 'captum'; set that rule too")
        return self

    @property
    def intervals(self) -> int:
        return self.steps or _DEFAULT_STEPS[self.rule]


class ConductanceSettings(Settings):
    """One run of a model over some texts."""

    windows: WindowSettings
    rule: RuleSettings = RuleSettings()
    #: Whether the integral takes twice the nodes, as a check.
    doubled: bool = False
    #: With it, most windows get a rough integral, and only each text's mean profile is within this of the full one's.
    mean_error: Annotated[float, Field(gt=0, lt=1)] | None = None


class TextSource(Settings):
    """A text that the project may not ship. The file `texts/<name>.txt` is used if it exists, and else `url`."""

    #: What the text is, for someone who has to supply it.
    about: str = ""
    url: Annotated[str, Field(pattern=r"^(https?|file)://")] | None = None
    #: Words at the start of the download that are not part of the text.
    skip_words: NonNegativeInt = 0
    #: The SHA-256 of its words joined by single spaces, so that line ends and encoding do not matter.
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None
    #: Its length, for cost estimates.
    words: PositiveInt = 1000

    @model_validator(mode="after")
    def _pinned(self) -> Self:
        if self.url and not self.sha256:
            raise ValueError("a url needs a sha256")
        return self


class LongWindow(Settings):
    window: WindowSize = 50
    max_windows: PositiveInt | None = None
    #: The study's models when unset.
    models: tuple[str, ...] | None = None
    #: How many texts, from the first.
    texts: PositiveInt = 2
    scramble: bool = False


class Budget(Settings):
    """Less work for one model than for the others."""

    max_windows: PositiveInt | None = None
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None
    #: How many texts, from the first.
    texts: PositiveInt | None = None


class RandomTwins(Budget):
    """Models that are also profiled with fresh random weights, one set for each of the config's seeds."""

    models: tuple[str, ...] = ()


class ProfileSettings(WindowSettings, RuleSettings):
    models: tuple[str, ...] = ()
    #: The preset's texts: those that lim ships, or keys of `sources`. The top-level `texts` replaces them.
    texts: tuple[str, ...] = ("story", "encyclopedia", "abstract")
    sources: dict[str, TextSource] = Field(default_factory=dict)
    #: Whether the first text is also run with its words in random order.
    scramble: bool = True
    scramble_seed: NonNegativeInt = 0
    score: Score = "absolute"
    dtype: Precision = "auto"
    word_classes: bool = True
    #: Whether the first text is also measured by patching.
    patching: bool = False
    #: The models that are run again with twice the nodes, for claims whose windows did not converge.
    doubled: tuple[str, ...] = ()
    #: With an anchor, the first so many texts are also run without it, for the claim L5.
    unanchored_texts: NonNegativeInt = 0
    long_window: LongWindow | None = None
    budgets: dict[str, Budget] = Field(default_factory=dict)
    random_twins: RandomTwins = RandomTwins()

    @field_validator("models", "texts", "doubled", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("random_twins", mode="before")
    @classmethod
    def _null_is_none(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _a_word_at_every_position(self) -> Self:
        for most in (self.max_windows, *(budget.max_windows for budget in (*self.budgets.values(), self.random_twins))):
            require_windows(self.window, most, self.stride)
        if self.long_window:
            require_windows(self.long_window.window, self.long_window.max_windows, self.stride)
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.word_classes and (self.unit, self.stride) != ("word", 1):
            raise ValueError("word_classes needs windows of words at a stride of 1; turn it off")
        if self.unanchored_texts and not self.anchor:
            raise ValueError("unanchored_texts is a control for an anchor; set anchor too")
        return self

    @property
    def all_models(self) -> set[str]:
        return {*self.models, *((self.long_window and self.long_window.models) or ())}

    def after(self, preset: Self) -> Self:
        """Without the budgets and doubled runs of the preset's models that these settings no longer profile."""
        dropped = preset.all_models - self.all_models
        doubled = tuple(model for model in self.doubled if model not in dropped)
        budgets = {model: budget for model, budget in self.budgets.items() if model not in dropped}
        return self.model_copy(update={"doubled": doubled, "budgets": budgets})

    def within(self, budget: Budget) -> Self:
        return self.changed(budget.model_dump(include={"max_windows", "steps"}, exclude_none=True))

    def windows(self) -> WindowSettings:
        return WindowSettings(**self.model_dump(include=set(WindowSettings.model_fields)))

    def conductance(self) -> ConductanceSettings:
        return ConductanceSettings(windows=self.windows(), rule=self.quadrature())

    def quadrature(self) -> RuleSettings:
        return RuleSettings(**self.model_dump(include=set(RuleSettings.model_fields)))


def require_windows(window: int, max_windows: int | None, stride: int = 1) -> None:
    if stride == 1 and max_windows is not None and max_windows < window:
        raise ValueError(
            f"max_windows is {max_windows}, but it takes {window} windows to show a word at every position"
        )
