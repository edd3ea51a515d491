"""`lim audit MODEL... --out DIR`."""

import argparse
from pathlib import Path
from typing import Any

import lim
from lim.cli.options import add_model_options, model_options
from lim.cli.retrieve import add_retrieval_options, retrieval_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("others", metavar="MODEL", nargs="*", default=[], help="more models, for the same page")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for report.html")
    add_retrieval_options(parser, tasks="key_value", lengths="what fits up to 1024", remedies="all", remedy_trials="8")
    add = parser.add_argument_group("the other parts").add_argument
    add("--recall-trials", metavar="N", type=int, help="lists for each memory task (default: 12)")
    add("--texts", metavar="FILE", nargs="+", type=Path, help="for sinks, and the first for layer profiles")
    add("--samples", metavar="N", type=int, help="the most samples of 64 tokens for sinks (default: 20)")
    add("--max-windows", metavar="N", type=int, help="windows for the layer profiles (default: 20)")
    add("--instruments", metavar="NAME", nargs="+", default=[], help="further instruments, for the same page")


def run(arguments: argparse.Namespace) -> None:
    result = lim.audit(
        [arguments.model, *arguments.others],
        retrieval=retrieval_settings(arguments),
        recall=_given(trials=arguments.recall_trials, seed=arguments.seed),
        sinks=_given(samples=arguments.samples),
        profile=_given(max_windows=arguments.max_windows),
        **{name: getattr(arguments, name) for name in ("out", "texts", "data", "distractors", "instruments")},
        **model_options(arguments),
    )
    for sentences in result.summary.values():
        print(*sentences, sep="\n", end="\n\n")
    for why in result.left_out:
        print(f"Left out. {why}.")
    print(f"Wrote {arguments.out / 'report.html'}")


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
