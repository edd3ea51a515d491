"""The whole config. `config/README.md` explains every key."""

from typing import Any, Literal

from pydantic import Field, field_validator

from lim.config.attention import AblationSettings, SinkSettings
from lim.config.audit import AuditSettings
from lim.config.base import Settings
from lim.config.experiments import Experiment, Seeds
from lim.config.profiles import ProfileSettings
from lim.config.training import DataSettings, EmergenceSettings, EvaluationSettings, ShapeSettings, TrainingSettings
from lim.config.tuning import TuningSettings


class FigureSettings(Settings):
    #: "paper" is for a journal: its column widths, captions apart, and tables as LaTeX too.
    style: Literal["screen", "paper"] = "screen"


class Config(Settings):
    preset: str = "laptop"
    #: Named changes that each cut the preset down to a piece of it, and the one that runs.
    parts: dict[str, dict[str, Any]] = Field(default_factory=dict)
    part: str | None = Field(default=None, pattern=r"^\w+$")
    stale_checkpoints: Literal["ask", "keep", "retrain"] = "ask"
    #: The rules whose stored runs stay in use after a change of code, or "all".
    keep_stale: tuple[str, ...] = ()
    #: Texts and pretrained models that cannot be had here. The run goes on without them, and its report says so.
    without: tuple[str, ...] = ()
    #: Whether a run first checks what `lim doctor` can know without a job.
    preflight: bool = True
    #: Python files, each with a task, a family or a figure.
    plugins: tuple[str, ...] = ()

    seeds: Seeds = (1,)
    data: DataSettings = DataSettings()
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    emergence: EmergenceSettings = EmergenceSettings()
    sinks: SinkSettings = SinkSettings()
    ablation: AblationSettings = AblationSettings()
    models: dict[str, ShapeSettings] = Field(default_factory=dict)
    experiments: dict[str, Experiment] = Field(default_factory=dict)
    #: The experiments that run; all of them when unset.
    run: tuple[str, ...] | None = None
    #: The experiment that the figure of this name, and our own claims about the U, are about.
    u_curve: str | None = None
    #: An experiment with further runs that it may take its shuffled control from.
    u_control: str | None = None

    #: Text files, or folders of them; the preset's own texts when unset.
    texts: tuple[str, ...] | None = None
    profiles: ProfileSettings = ProfileSettings()
    audit: AuditSettings = AuditSettings()
    tuning: TuningSettings = TuningSettings()
    figures: FigureSettings = FigureSettings()

    @property
    def name(self) -> str:
        """The name of its folder in `results/`."""
        return f"{self.preset}-{self.part}" if self.part else self.preset

    @field_validator("run", "texts", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str | int) else value

    @field_validator("keep_stale", "without", "plugins", mode="before")
    @classmethod
    def _none_or_one_is_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else () if value is None else value
