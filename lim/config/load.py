"""Reading the config: `config.yaml`, then the preset, then the user's changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lim.config.schema import Config
from lim.errors import LimError, unknown
from lim.paths import WORKFLOW
from lim.reading import read_text

MAX_VALUES = 100_000
_FOLDER = WORKFLOW / "config"


def presets() -> list[str]:
    return sorted(path.stem for path in (_FOLDER / "presets").glob("*.yaml"))


def load_config(changes: Mapping[str, Any] | None = None) -> Config:
    """The validated config for a user's `changes`, which may name a preset and one of its parts."""
    changes = changes or {}
    _refuse_huge(changes, "config")
    base = read_yaml(_FOLDER / "config.yaml")
    preset = changes.get("preset", base["preset"])
    if preset not in presets():
        raise unknown("preset", preset, presets())
    whole = merge(base, _read_preset(preset))
    config = Config.parse(merge(whole, changes))
    if config.part is not None:
        if config.part not in config.parts:
            raise unknown("part", config.part, config.parts)
        config = Config.parse(merge(merge(whole, config.parts[config.part]), changes))
    return config.model_copy(update={"profiles": config.profiles.after(Config.parse(whole).profiles)})


def _read_preset(name: str) -> dict[str, Any]:
    """A preset's keys, on top of those of the preset that it `extends`."""
    keys = read_yaml(_FOLDER / "presets" / f"{name}.yaml")
    parent = keys.pop("extends", None)
    return merge(_read_preset(parent), keys) if parent else keys


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        values = yaml.safe_load(read_text(path, limit_mb=1)) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise LimError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise LimError(f"{path}: must hold keys and values, such as 'preset: laptop'")
    _refuse_huge(values, str(path))
    return values


def read_setting(setting: str) -> dict[str, Any]:
    """A change given as KEY=VALUE, whose value is YAML."""
    key, equals, value = setting.partition("=")
    try:
        if equals:
            return {key: yaml.safe_load(value)}
    except (yaml.YAMLError, RecursionError):
        pass
    raise LimError(f"--config: {setting[:60]!r} is not KEY=VALUE with a value in YAML")


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, as in Snakemake; lists and single values are replaced."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def _refuse_huge(values: Mapping[str, Any], where: str) -> None:
    """Aliases let a few lines of YAML stand for billions of values, so count before copying any."""
    waiting: list[Any] = [values]
    for _ in range(MAX_VALUES):
        if not waiting:
            return
        value = waiting.pop()
        if isinstance(value, Mapping):
            waiting.extend(value.values())
        elif isinstance(value, list | tuple):
            waiting.extend(value)
    raise LimError(f"{where}: expands to more than the limit of {MAX_VALUES:,} values")
