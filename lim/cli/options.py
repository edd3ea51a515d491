"""Arguments that several commands take: a pretrained model, or a config."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lim.config.schema import Config


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the positional MODEL, and the options that say how to load it."""
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face name, or a folder")
    group = parser.add_argument_group("loading the model")
    group.add_argument(
        "--dtype",
        choices=("auto", "float32", "bfloat16", "float16"),
        default="auto",
        help="computing precision (default: float32, or bfloat16 where that would fill half of the GPUs)",
    )
    group.add_argument("--device", default="auto", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    group.add_argument("--revision", help="a branch, tag or commit on Hugging Face")
    group.add_argument("--trust-remote-code", action="store_true", help="let the model run its own Python code")


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those options, as keyword arguments for a function of `lim`."""
    return {name: getattr(arguments, name) for name in ("dtype", "device", "revision", "trust_remote_code")}


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", help="smoke, laptop (the default), study, gpu, rehearsal or paper")
    parser.add_argument("--part", help="one of the preset's named parts")
    parser.add_argument(
        "--configfile", type=Path, nargs="+", default=[], metavar="FILE", help="changes to the preset, as for a run"
    )
    parser.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="further changes, as for a run")


def chosen_config(arguments: argparse.Namespace) -> "Config":
    from lim.config.load import load_config, merge
    from lim.formats.yaml import read_setting, read_yaml

    changes: dict[str, Any] = {}
    for change in (*map(read_yaml, arguments.configfile), *map(read_setting, arguments.config)):
        changes = merge(changes, change)
    return load_config(changes | {name: value for name in ("preset", "part") if (value := getattr(arguments, name))})
