"""What all settings share: no unknown keys, and a canonical form for digests."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from lim.errors import LimError, unknown


class Settings(BaseModel):
    """A group of config keys.

    A field's default is the value that stored runs imply when they do not mention the key, so a
    default never changes. To change what users get, edit `config/config.yaml`.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, protected_namespaces=()
    )

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, values: Any) -> Any:
        """Refuse unknown keys, and undo what YAML's readers make of dates and of null."""
        if not isinstance(values, Mapping):
            return values
        meant = {}
        for key, value in values.items():
            if (field := cls.model_fields.get(key)) is None:
                raise unknown("key", key, cls.model_fields)
            # Snakemake's --config leaves null as text.
            if isinstance(value, str) and value in ("null", "Null", "NULL", "~") and not _takes_text(field.annotation):
                value = None
            # Mappings merge, so only null can empty one.
            if value is not None or field.get_default(call_default_factory=True) not in ((), {}, ""):
                meant[key] = _dates_as_text(value)
        return meant

    @classmethod
    def parse(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Validate `values`; the first mistake becomes one line that starts with its place."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            # A union reports each member's type as a step of the path, such as "list[str]".
            steps = [where, *(str(step) for step in first["loc"] if "[" not in str(step))]
            place = ".".join(step for step in steps if step)
            if first["type"] == "value_error":
                cause = str(first["ctx"]["error"])
            elif first["type"] == "missing":
                cause = "this key is required"
            else:
                cause = f"{first['msg'][0].lower()}{first['msg'][1:]}, not {str(first['input'])[:60]!r}"
            raise LimError(f"{place}: {cause}" if place else cause) from None

    def changed(self, values: Mapping[str, Any], where: str = "") -> Self:
        """A validated copy with some keys replaced."""
        return self.parse({**self.model_dump(exclude_unset=True), **values}, where)

    def identity(self, *without: str) -> dict[str, Any]:
        """The keys that differ from their defaults: what a digest covers, so a new key orphans no run."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(without))

    def resolved(self) -> dict[str, Any]:
        """Every key, as JSON: what a job receives and its provenance records."""
        return self.model_dump(mode="json")


def _takes_text(annotation: Any) -> bool:
    return annotation is str or (get_origin(annotation) is not dict and any(map(_takes_text, get_args(annotation))))


def _dates_as_text(value: Any) -> Any:
    """Snakemake's --configfile makes dates of notes and names that look like them."""
    if isinstance(value, dict):
        return {_dates_as_text(name): entry for name, entry in value.items()}
    if isinstance(value, list):
        return [str(entry) if isinstance(entry, date) else entry for entry in value]
    return str(value) if isinstance(value, date) else value
