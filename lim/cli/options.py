"""Arguments that several commands take: a pretrained model, or a config."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lim.config.schema import Config

ASKING = ("system", "chat_template", "thinking_tokens")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Add the positional MODEL, and the options that say how to load it."""
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face name, NAME@REVISION, or a folder")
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


def add_prompt_options(parser: argparse.ArgumentParser) -> Callable[..., object]:
    """Returns what adds further options to their group."""
    add = parser.add_argument_group("asking the model").add_argument
    add("--system", metavar="TEXT", help="a system prompt")
    plain = "plain text, and of a server plain completions"
    add("--no-chat-template", dest="chat_template", action="store_const", const=False, help=plain)
    return add


def add_asking_options(parser: argparse.ArgumentParser) -> None:
    """For commands that need only a model's replies."""
    add = add_prompt_options(parser)
    add("--thinking-tokens", metavar="N", type=int, help="a reasoning model's budget (default: asked not to think)")
    add("--dry-run", action="store_true", help="show the requests and tokens that the run would take, and stop")
    add = parser.add_argument_group("a model behind an OpenAI-compatible server").add_argument
    add("--endpoint", metavar="URL", help="such as http://localhost:8080/v1; MODEL is then the server's name for it")
    add("--key-variable", metavar="NAME", help="the environment variable with the key (default: OPENAI_API_KEY)")
    add("--tokenizer", metavar="NAME", help="a Hugging Face name or a folder, for exact lengths (default: estimated)")
    add("--concurrency", metavar="N", type=int, help="requests at a time (default: 8)")
    add("--timeout", metavar="SECONDS", type=float, help="for one reply (default: 300)")
    add("--context", metavar="N", type=int, help="the most tokens that it takes (default: what the server lists)")


def server_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return given(arguments, "endpoint", "key_variable", "tokenizer", "concurrency", "timeout", "context", "dry_run")


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def print_requests(requests: Any, arguments: argparse.Namespace) -> None:
    print(requests.to_string(index=False, formatters=dict.fromkeys(requests.columns[2:], "{:,}".format)))
    if arguments.endpoint:
        guess = "Without --tokenizer, the tokens are estimates. " * (not arguments.tokenizer)
        print(f"{guess}A few more requests check the server, two of them at each task's full length. Nothing was sent.")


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
