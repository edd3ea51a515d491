"""Self-contained HTML pages: styles and images lie inside, and users' text stays text."""

import base64
import math
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

_MEDIA_TYPES = {".png": "image/png", ".svg": "image/svg+xml"}


def render(template: str, **values: Any) -> str:
    """Fill a template of `lim/report/templates`, which extends `base.html` and may use the macros of `parts.html`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(data_uri=data_uri, cell=cell)
    return environment.get_template(template).render(values)


def data_uri(image: Path) -> str:
    """A PNG or SVG file as the `src` of an image."""
    return f"data:{_MEDIA_TYPES[image.suffix]};base64,{base64.b64encode(image.read_bytes()).decode()}"


def cell(value: Any) -> str:
    """A value as a table shows it: counts in full, measurements to three digits, and nothing for a missing one."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        number = float(value)
        if math.isnan(number):
            return ""
        return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number:.3g}"
    return "" if value is None else str(value)


def flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The keys that are set, by dotted name."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            found |= flat(value, f"{prefix}{key}.")
        elif value not in (None, []):
            found[f"{prefix}{key}"] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return found
