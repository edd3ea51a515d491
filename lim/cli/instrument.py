"""`lim NAME MODEL --out DIR`, for an added instrument: each of its settings is an option."""

import argparse
import re
from pathlib import Path
from typing import Any

import lim
from lim.cli.options import add_model_options, model_options
from lim.registry import load_instrument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for tables and figures")
    parser.add_argument("--texts", metavar="FILE", nargs="+", type=Path, help="if it reads any (default: lim's own)")
    for key, field in load_instrument(parser.get_default("command")).Settings.model_fields.items():
        default = "required" if field.is_required() else f"default: {field.get_default(call_default_factory=True)}"
        listed = re.search(r"\b(tuple|list)\[", str(field.annotation))
        kind: dict[str, Any] = {"metavar": "VALUE", "nargs": "+" if listed else None}
        parser.add_argument(
            f"--{key.replace('_', '-')}",
            dest=f"settings.{key}",
            help=f"{field.description or ''} ({default})".replace("%", "%%"),
            **({"action": argparse.BooleanOptionalAction} if field.annotation is bool else kind),
        )


def run(arguments: argparse.Namespace) -> None:
    given = ((name.partition("settings.")[2], value) for name, value in vars(arguments).items())
    settings = {key: value for key, value in given if key and value is not None}
    result = lim.instrument(
        arguments.command,
        arguments.model,
        texts=arguments.texts,
        out=arguments.out,
        **model_options(arguments),
        **settings,
    )
    print(*result.summary, f"Tables and figures are in {arguments.out}", sep="\n")
