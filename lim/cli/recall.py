"""`lim recall MODEL --out DIR`."""

import argparse
from pathlib import Path

import lim
from lim.cli.options import (
    ASKING,
    add_asking_options,
    add_model_options,
    given,
    model_options,
    print_requests,
    server_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for tables and figure")
    add("--tasks", nargs="+", choices=("free_recall", "running_span", "completion"), help="(default: all three)")
    add("--list-length", metavar="N", type=int, help="words in a list (default: 16)")
    add("--shots", metavar="N", type=int, help="worked examples before each list (default: 2)")
    add("--trials", metavar="N", type=int, help="lists for each task (default: 100)")
    add("--seed", metavar="N", type=int, help="for the lists (default: 0)")
    add_asking_options(parser)


def run(arguments: argparse.Namespace) -> None:
    settings = given(arguments, "tasks", "list_length", "shots", "trials", "seed", "out", *ASKING)
    result = lim.recall(arguments.model, **model_options(arguments), **server_options(arguments), **settings)
    if arguments.dry_run:
        print_requests(result.requests, arguments)
        return
    print(result.counts.round(3).to_string(index=False))
    print(f"Wrote events.parquet, spc.csv, pfr.csv, crp.csv and recall.png to {arguments.out}")
