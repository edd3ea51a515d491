"""The `lim` command. A subcommand's module has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from lim.errors import one_line_errors
from lim.registry import added_instruments, load_instrument
from lim.runner.launch import sparing_collections

COMMANDS = {
    "run": "run the workflow in this directory; takes Snakemake's arguments",
    "plan": "show a preset's jobs, what is stale, and the time, memory and disk needed",
    "doctor": "list everything that would stop a preset here, and time a few steps",
    "why": "the runs, settings, inputs and versions behind a figure, table or run",
    "measure": "recall curves from a table of study and recall events",
    "profile": "how much each layer of a model draws on each position",
    "sinks": "find a model's attention sinks",
    "recall": "put the memory tasks to a pretrained model",
    "retrieve": "retrieval accuracy by the position of the answer",
    "trace": "where in depth the answer travels, by its position in a long prompt",
    "tune": "train an adapter on retrieval, and test the model before and after",
    "audit": "retrieval, a trace, recall, sinks and layer profiles in one report",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see '{self.prog} --help')\n")


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        with one_line_errors():
            if words and words[0] in (*COMMANDS, *added_instruments()):
                _run_command(words[0], words[1:])
            else:
                _overview().parse_args(words or ["--help"])
    except KeyboardInterrupt:
        print("\nlim: interrupted; the same command goes on from here", file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


def start() -> None:
    """The command as a process of its own."""
    with sparing_collections():
        main()


def _run_command(name: str, words: list[str]) -> None:
    command = import_module(f"lim.cli.{name if name in COMMANDS else 'instrument'}")
    if hasattr(command, "pass_on"):  # its arguments belong to another program
        command.pass_on(words)
        return
    parser = _Parser(prog=f"lim {name}", description=f"{_summary(name)[:1].upper()}{_summary(name)[1:]}.")
    parser.set_defaults(command=name)
    command.add_arguments(parser)
    command.run(parser.parse_args(words))


def _summary(name: str) -> str:
    if name in COMMANDS:
        return COMMANDS[name]
    line = (load_instrument(name).__doc__ or name).strip().partition("\n")[0].rstrip(".")
    return line[:1].lower() + line[1:]


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"lim {version('lim')}")
        parser.exit()


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(prog="lim", description="A laboratory for positional bias in language models.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in (*COMMANDS, *added_instruments()):
        commands.add_parser(name, help=_summary(name).replace("%", "%%"))
    return parser
