"""Settings in YAML."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from lim.errors import LimError
from lim.formats.text import read_text

MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Keeps dates as text, and refuses a key that would silently replace an earlier one."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        mapping = super().compose_mapping_node(anchor)
        lines: dict[object, int] = {}
        for key, _ in mapping.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                name, line = self.construct_object(key), key.start_mark.line + 1
                if first := lines.get(name) or lines.get(str(name)):
                    raise yaml.YAMLError(f"the key {key.value!r} is given twice, on lines {first} and {line}")
                lines[name] = lines[str(name)] = line
        return mapping


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _parse(text: str, where: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError, ValueError, LookupError) as error:  # the last two from `0x_`, `!!bool x`
        raise LimError(f"{where}: not valid YAML: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file."""
    values = _parse(read_text(path, limit_mb=1), path) or {}
    if not isinstance(values, dict):
        raise LimError(f"{path}: must hold keys and values, such as 'preset: laptop'")
    refuse_huge(values, str(path))
    return values


def read_setting(setting: str) -> dict[str, Any]:
    """A change given as KEY=VALUE, whose value is YAML."""
    key, equals, value = setting.partition("=")
    if not equals:
        raise LimError(f"--config: {setting[:60]!r} is not KEY=VALUE with a value in YAML")
    return {key: _parse(value, f"--config: {key}")}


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
