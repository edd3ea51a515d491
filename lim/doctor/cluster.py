"""Asking SLURM whether it would take a run's jobs."""

import shlex
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from lim.doctor.local import Problem
from lim.plan.resources import Request, Site


@dataclass(frozen=True)
class Submission:
    request: Request
    #: Further words for `sbatch`.
    options: tuple[str, ...] = ()

    @classmethod
    def at(cls, site: Site, request: Request) -> "Submission":
        account = [f"--account={site.account}"] if site.account else []
        return cls(request, (*account, *shlex.split(site.sbatch)))

    @property
    def place(self) -> str:
        return f"partition '{self.request.partition}'" if self.request.partition else "the default partition"

    def sbatch(self, *words: str) -> subprocess.CompletedProcess[str]:
        asked = self.request
        command = ["sbatch", "--nodes=1", f"--cpus-per-task={asked.cores}", f"--mem={asked.memory_mb}"]
        command += [f"--time={asked.minutes}", f"--gpus={asked.gpus}" if asked.gpus else "--ntasks=1"]
        command += [f"--partition={asked.partition}"] if asked.partition else []
        return subprocess.run([*command, *self.options, *words], capture_output=True, text=True, check=False)

    def refused(self, answer: subprocess.CompletedProcess[str]) -> Problem:
        asked = self.request
        lines = [line.removeprefix("sbatch: ").removeprefix("error: ") for line in answer.stderr.strip().splitlines()]
        gpus = f"{asked.gpus} GPU{'s' * (asked.gpus > 1)}, " * (asked.gpus > 0)
        job = f"{gpus}{asked.cores} core{'s' * (asked.cores > 1)}, {asked.memory_mb:,} MB and {asked.minutes:,} min"
        return Problem(f"{self.place} refuses a job of {job} ({'; '.join(lines)}); see your site file")


def refusals(submissions: Iterable[Submission]) -> Iterator[Problem]:
    """SLURM tries out, without queueing them, the jobs that ask each partition for the most of something."""
    alike = defaultdict(list)
    for one in submissions:
        alike[one.request.partition, one.options].append(one)
    if alike and not shutil.which("sbatch"):
        yield Problem("sbatch is not on the PATH; run this on the cluster's login node")
        return
    for group in alike.values():
        sizes = ("gpus", "cores", "memory_mb", "minutes")
        causes = {}
        for one in dict.fromkeys(max(group, key=attrgetter(f"request.{size}")) for size in sizes):
            if (answer := one.sbatch("--test-only", "--wrap=true")).returncode:
                causes[answer.stderr] = one.refused(answer)
        yield from causes.values()
