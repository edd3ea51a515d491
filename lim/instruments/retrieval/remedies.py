"""Which remedies suit a model."""

from typing import Any

from lim.backends.base import Outline
from lim.config.audit import RetrievalSettings
from lim.errors import LimError
from lim.models.families import ROTARY

#: Those that change the model.
INSIDE = ("rotary", "sink_ablation")
#: Under the rotary remedy, the first layers keep their positions.
PLAIN_LAYERS = 2


def choose_remedies(settings: RetrievalSettings, outline: Outline) -> tuple[list[str], dict[str, str]]:
    """The remedies to run, and why "all" left out any other. One that is named but cannot run is refused."""
    obstacles: dict[str, str | None] = {"reorder": None, **dict.fromkeys(INSIDE, "a server gives no internals")}
    if "internals" in outline.offers:
        obstacles["rotary"] = why_not_rotary(outline.config)
        obstacles["sink_ablation"] = None if outline.has_attention else f"{outline.config.model_type} has no attention"
    for name in settings.remedies:
        if why := obstacles.get(name):
            raise LimError(f"remedies: {name} does not suit {outline.name}: {why}")
    wanted = [name for name in obstacles if {name, "all"} & set(settings.remedies)]
    return [name for name in wanted if not obstacles[name]], {name: why for name in wanted if (why := obstacles[name])}


def why_not_rotary(config: Any) -> str | None:
    if config.model_type not in ROTARY:
        text = config.get_text_config()
        rotary = getattr(text, "rope_parameters", None) or getattr(text, "rotary_dim", None)
        return f"{config.model_type} has {'an untested kind of' if rotary else 'no'} rotary positions"
    return f"it has only {config.num_hidden_layers} layers" if config.num_hidden_layers <= PLAIN_LAYERS else None
