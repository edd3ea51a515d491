"""`lim trace MODEL --out DIR`."""

import argparse
from pathlib import Path

import lim
from lim.cli.options import add_model_options, add_prompt_options, given, model_options
from lim.cli.retrieve import FILES, add_question_options, question_settings
from lim.errors import LimError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for tables and figure")
    add_question_options(parser, tasks="key_value", lengths="what fits up to 1024", trials="3")
    add_prompt_options(parser)
    add = parser.add_argument_group("the trace").add_argument
    add("--steps", metavar="N", type=int, help="the most intervals of the integral (default: 32)")
    add("--tolerance", type=float, help="the completeness error that counts as converged (default: 0.05)")
    add("--patched", metavar="N", type=int, help="positions of the first trial that are also patched (default: 3)")
    add("--endpoint", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> None:
    if arguments.endpoint:
        raise LimError("--endpoint: a trace needs the model's internals, which a server does not give")
    settings = question_settings(arguments) | given(arguments, "steps", "tolerance", "patched")
    result = lim.trace(arguments.model, **given(arguments, *FILES), **model_options(arguments), **settings)
    print(*result.summary, f"Wrote trace.csv and trace.png to {arguments.out}", sep="\n")
