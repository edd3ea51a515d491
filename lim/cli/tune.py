"""`lim tune MODEL --out DIR`."""

import argparse
from pathlib import Path

import lim
from lim.cli.options import add_model_options, add_prompt_options, given, model_options
from lim.cli.retrieve import FILES, TASKS, add_question_options, question_settings
from lim.errors import LimError

_SETTINGS = ["demand", "steps", "batch_size", "questions", "learning_rate", "rank", "training_seed"]
_SETTINGS += ["gradient_checkpointing", "other_task", "other_length", "texts"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, required=True, help="the folder for the adapter and its tests"
    )
    add_question_options(parser, tasks="key_value", lengths="what fits up to 1024", trials="20")
    add_prompt_options(parser)
    add = parser.add_argument_group("training").add_argument
    add("--demand", metavar="W", nargs="+", type=float, help="weights from start to end, as 0 1 0 (default: uniform)")
    add("--steps", metavar="N", type=int, help="(default: 30)")
    add("--batch-size", metavar="N", type=int, help="contexts in a step (default: 1, or 4 of a file)")
    add("--questions", metavar="N", type=int, help="on each context of a built-in task (default: 16)")
    add("--learning-rate", metavar="RATE", type=float, help="(default: 0.0005)")
    add("--rank", metavar="N", type=int, help="of the adapter (default: 16)")
    add("--training-seed", metavar="N", type=int, help="another run, with the same tests (default: 0)")
    add("--gradient-checkpointing", action="store_const", const=True, help="less memory, for half as much time again")
    add("--endpoint", help=argparse.SUPPRESS)
    add = parser.add_argument_group("the tests").add_argument
    add("--other-task", choices=TASKS, help="(default: the first that is not trained on)")
    add("--other-length", metavar="N", type=int, help="(default: twice the length where that fits, else half)")
    add("--texts", metavar="FILE", nargs="+", type=Path, help="for perplexity (default: lim's own)")


def run(arguments: argparse.Namespace) -> None:
    if arguments.endpoint:
        raise LimError("--endpoint: tuning needs the model's weights, which a server does not give")
    settings = question_settings(arguments) | given(arguments, *_SETTINGS, *FILES)
    result = lim.tune(arguments.model, **model_options(arguments), **settings)
    print(*result.summary, f"Wrote the adapter, tuning.csv and tuning.png to {arguments.out}", sep="\n")
