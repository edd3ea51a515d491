"""`lim doctor`: everything that would stop a preset here."""

import argparse
import sys

from lim.cli.options import add_config_options, chosen_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_options(parser)
    parser.add_argument("--profile", choices=("local", "slurm"), default="local", help="where the jobs are to run")
    parser.add_argument(
        "--wait", type=float, default=15, metavar="MINUTES", help="how long SLURM's test jobs may take (default: 15)"
    )


def run(arguments: argparse.Namespace) -> None:
    from lim.doctor.examine import examine
    from lim.doctor.preflight import way_round
    from lim.plan.graph import Plan
    from lim.plan.resources import load_site

    config, site = chosen_config(arguments), load_site() if arguments.profile == "slurm" else None
    plan = Plan(config)
    test = f"a test job on each partition, for up to {arguments.wait:g} min" if site else "a few training steps"
    print(f"Checking preset {config.name}, with {test}.", flush=True)
    found = examine(plan, site, arguments.wait)
    if found.notes:
        print("", *found.notes, sep="\n")
    if not found.problems:
        print("\nNothing was found that would stop it.")
        return
    print("\nThis would stop it:", *(f"- {problem.text}" for problem in found.problems), sep="\n")
    if way := way_round(config, found.problems):
        print(f"\n{way[0].upper()}{way[1:]}.")
    sys.exit(1)
