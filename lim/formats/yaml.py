"""Settings in YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lim.errors import LimError
from lim.formats.text import read_text

MAX_VALUES = 100_000


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    try:
        values = yaml.safe_load(read_text(path, limit_mb=1)) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise LimError(f"{path}: not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise LimError(f"{path}: must hold keys and values, such as 'preset: laptop'")
    refuse_huge(values, str(path))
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


def refuse_huge(values: Mapping[str, Any], where: str) -> None:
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
