"""`lim measure EVENTS --out DIR`."""

import argparse
from pathlib import Path

import lim


def add_arguments(parser: argparse.ArgumentParser) -> None:
    columns = "subject, list, trial_type (study or recall), position and item; or psifr's merged format"
    parser.add_argument("events", type=Path, metavar="EVENTS", help=f"a CSV, TSV, Parquet or xlsx file with {columns}")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the tables and figure")


def run(arguments: argparse.Namespace) -> None:
    print(lim.measure(arguments.events, out=arguments.out).counts.to_string(index=False))
    print(f"Wrote spc.csv, pfr.csv, crp.csv and recall_curves.png to {arguments.out}")
