"""`lim why PATH`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", type=Path, help="a figure, a table, a run, or a command's --out folder")
    parser.add_argument("--brief", action="store_true", help="only the tree, without settings and versions")


def run(arguments: argparse.Namespace) -> None:
    from lim.report.why import explain

    for line in explain(arguments.path, arguments.brief):
        print(line)
