"""`lim sinks MODEL TEXT --out DIR`."""

import argparse
from pathlib import Path

from lim.cli.options import add_model_options, model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("text", metavar="TEXT", type=Path, help="a text file")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="the folder for tables and heatmaps")
    parser.add_argument("--length", metavar="N", type=int, default=64, help="tokens in a sample (default: 64)")
    parser.add_argument("--samples", metavar="N", type=int, default=100, help="read the first N (default: 100)")
    parser.add_argument("--threshold", type=float, default=0.8, help="a sink's alpha exceeds this (default: 0.8)")
    parser.add_argument("--start-token", action="store_true", help="begin each sample with the model's start token")


def run(arguments: argparse.Namespace) -> None:
    from lim.api.sinks import sinks

    options = {name: getattr(arguments, name) for name in ("length", "samples", "threshold", "start_token", "out")}
    result = sinks(arguments.model, arguments.text, **options, **model_options(arguments))

    from lim.instruments.sinks.report import describe_sinks

    print(describe_sinks(result.sinks, arguments.threshold))
    print(f"Read {result.samples['sample'].max()} samples of {arguments.length} tokens. Results are in {arguments.out}")
