"""`lim audit MODEL... --out DIR`."""

import argparse
from pathlib import Path

import lim
from lim.cli.options import add_model_options, given, model_options, print_requests, server_options
from lim.cli.retrieve import FILES, add_retrieval_options, check_gap, retrieval_settings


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
    add("--trace-trials", metavar="N", type=int, help="trials that are traced; 0 saves that time (default: 2)")
    add("--instruments", metavar="NAME", nargs="+", default=[], help="further instruments, for the same page")


def run(arguments: argparse.Namespace) -> None:
    result = lim.audit(
        [arguments.model, *arguments.others],
        retrieval=retrieval_settings(arguments),
        recall=({} if arguments.recall_trials is None else {"trials": arguments.recall_trials})
        | given(arguments, "seed", "chat_template", "thinking_tokens"),
        sinks=given(arguments, "samples"),
        profile=given(arguments, "max_windows"),
        trace={} if arguments.trace_trials is None else {"trials": arguments.trace_trials},
        **given(arguments, *FILES, "scores", "texts", "instruments"),
        **server_options(arguments),
        **model_options(arguments),
    )
    if arguments.dry_run:
        print_requests(result.requests, arguments)
        return
    for model, sentences in result.summary.items():
        print(*sentences, *result.trace_summary.get(model, ()), sep="\n", end="\n\n")
    for why in result.left_out:
        print(f"Left out. {why}.")
    print(f"Wrote {arguments.out / 'report.html'}")
    check_gap(result, arguments.fail_above, 1 + len(arguments.others))
