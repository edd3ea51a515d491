"""Telling the problems, and stopping a run for them before its first job."""

import shlex
import sys
from collections.abc import Sequence

from lim.config.schema import Config
from lim.doctor.cluster import Submission, refusals
from lim.doctor.local import Problem, local_problems
from lim.errors import LimError
from lim.plan.node import Node


def way_round(config: Config, problems: Sequence[Problem]) -> str:
    """The key that leaves out all that is missing; empty if nothing is."""
    if not (missing := [problem.missing for problem in problems if problem.missing]):
        return ""
    setting = shlex.quote(f"without=[{','.join([*config.without, *missing])}]")
    return f"to go on without what is missing, add {setting} after --config"


def stop_for(config: Config, nodes: Sequence[Node], submissions: Sequence[Submission]) -> None:
    if problems := [*local_problems(nodes), *refusals(submissions)]:
        for problem in problems:
            print(f"lim: {problem.text}", file=sys.stderr)
        skip = "" if all(problem.missing for problem in problems) else "`--config preflight=false` skips these checks"
        raise LimError("; ".join(filter(None, ["stopped before the first job", way_round(config, problems), skip])))
