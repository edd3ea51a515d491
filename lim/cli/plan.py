"""`lim plan`: what a run would do, and what it would take."""

import argparse
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lim.errors import LimError

if TYPE_CHECKING:
    from lim.plan.graph import Key, Plan
    from lim.plan.node import Node


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", help="smoke, laptop (the default), study or paper")
    parser.add_argument("--part", help="one of the preset's named parts")
    parser.add_argument(
        "--configfile", type=Path, nargs="+", default=[], metavar="FILE", help="changes to the preset, as for a run"
    )
    parser.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="further changes, as for a run")
    parser.add_argument("--cores", type=int, help="estimate for this many cores (default: this machine's)")
    parser.add_argument("--jobs", action="store_true", help="also list each job that would run, with its reason")


def run(arguments: argparse.Namespace) -> None:
    from lim.config.load import load_config, merge
    from lim.formats.yaml import read_setting, read_yaml
    from lim.plan.graph import Plan, key
    from lim.plan.staleness import Staleness

    if arguments.cores is not None and arguments.cores < 1:
        raise LimError(f"--cores: must be at least 1, not {arguments.cores}")
    changes: dict[str, Any] = {}
    for path in arguments.configfile:
        changes = merge(changes, read_yaml(path))
    for setting in arguments.config:
        changes = merge(changes, read_setting(setting))
    changes |= {name: value for name in ("preset", "part") if (value := getattr(arguments, name))}
    plan = Plan(load_config(changes))
    staleness = Staleness(plan)
    reasons = staleness.pending()
    pending = [node for node in plan.nodes() if key(node) in reasons]

    print(f"Preset {plan.config.name}: {len(plan.nodes()):,} jobs, {len(pending):,} to run.")
    if pending:
        print("", *_table(plan, pending, reasons), "", *_totals(pending, arguments.cores or _cores()), sep="\n")
    for notice in staleness.notices():
        print(f"\nNote: {notice}.")
    if arguments.jobs and pending:
        print("", *(f"{node.path}: {reasons[key(node)]}" for node in pending), sep="\n")


def _table(plan: "Plan", pending: Sequence["Node"], reasons: Mapping["Key", str]) -> Iterator[str]:
    from lim.plan.estimate import needs
    from lim.plan.staleness import duration

    rows = [("rule", "jobs", "to run", "one core", "or GPU", "memory", "disk", "why")]
    for stage, jobs in Counter(node.stage for node in plan.nodes()).items():
        work = needs([node for node in pending if node.stage == stage])
        why = Counter(reason.partition(":")[0] for (its_stage, _), reason in reasons.items() if its_stage == stage)
        gpu = duration(work.gpu_seconds) if work.gpu_seconds else ""
        amounts = (duration(work.core_seconds), gpu, _size(work.memory_mb), _size(work.disk_mb))
        told = ", ".join(f"{reason} ({count:,})" if len(why) > 1 else reason for reason, count in why.most_common())
        rows.append((stage, f"{jobs:,}", f"{work.jobs:,}", *(amounts if why else ("", "", "", "")), told))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *numbers, told in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), told]).rstrip()


def _totals(pending: Sequence["Node"], cores: int) -> Iterator[str]:
    from lim.plan.estimate import needs, wall_seconds
    from lim.plan.staleness import duration

    work = needs(pending)
    here = f"about {duration(wall_seconds(pending, cores))} on {cores} core{'s' * (cores != 1)}"
    yield f"Without a GPU: {here} ({_hours(work.core_seconds)} core hours)."
    if work.gpu_seconds:
        hours = f"{_hours(work.gpu_seconds)} GPU hours and {_hours(work.core_seconds_beside_gpus)} core hours"
        yield f"With GPUs: about {hours}; the largest job needs {_size(work.gpu_memory_mb)} on the card."
    yield f"Memory: {_size(work.memory_mb)} for the largest job. Disk: {_size(work.disk_mb)}."


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _hours(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours:,.0f}" if hours >= 10 else f"{hours:.2g}"


def _size(megabytes: float) -> str:
    return f"{megabytes / 1000:,.1f} GB" if megabytes >= 1000 else f"{max(megabytes, 1):.0f} MB"
