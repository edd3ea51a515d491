"""Reading the config: `config.yaml`, then the preset, then the user's changes."""

from collections.abc import Mapping
from typing import Any

from lim.config.schema import Config
from lim.config.without import reduced
from lim.errors import LimError, unknown
from lim.formats.yaml import read_yaml, refuse_huge
from lim.registry import use_plugins
from lim.store.paths import WORKFLOW

_FOLDER = WORKFLOW / "config"


def presets() -> list[str]:
    return sorted(path.stem for path in (_FOLDER / "presets").glob("*.yaml"))


def load_config(changes: Mapping[str, Any] | None = None) -> Config:
    """The validated config for a user's `changes`, which may name a preset and one of its parts."""
    changes = changes or {}
    refuse_huge(changes, "config")
    base = read_yaml(_FOLDER / "config.yaml")
    preset = changes.get("preset", base["preset"])
    if preset not in presets():
        raise unknown("preset", preset, presets())
    whole = merge(base, _read_preset(preset))
    # The families that plugins add must be known before the rest is validated.
    use_plugins(Config.parse({"plugins": merge(whole, changes).get("plugins")}).plugins)
    config = Config.parse(merge(whole, changes))
    if config.part is not None:
        if config.part not in config.parts:
            raise unknown("part", config.part, config.parts)
        if "plugins" in config.parts[config.part]:
            raise LimError(f"parts.{config.part}: plugins belong at the top of the config")
        config = Config.parse(merge(merge(whole, config.parts[config.part]), changes))
    return reduced(config.model_copy(update={"profiles": config.profiles.after(Config.parse(whole).profiles)}))


def _read_preset(name: str) -> dict[str, Any]:
    """A preset's keys, on top of those of the preset that it `extends`."""
    keys = read_yaml(_FOLDER / "presets" / f"{name}.yaml")
    parent = keys.pop("extends", None)
    return merge(_read_preset(parent), keys) if parent else keys


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, as in Snakemake; lists and single values are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged
