"""All that lim does to Snakemake's internals. pyproject.toml caps Snakemake at the version this is tested with.

Snakemake judges a result by the dates of files and by its own records, and deletes it before making it again.
lim's results carry their provenance and are replaced whole, so for lim's rules both are taken over here.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache, wraps
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job, Reason
from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DeploymentMethod
from snakemake.utils import available_cpu_count

from lim.doctor.preflight import stop_for
from lim.errors import one_line_errors
from lim.formats.yaml import read_yaml
from lim.plan.graph import key
from lim.plan.scheduling import priorities, repays_a_warm_start, small_groups, tables_are_light
from lim.runner import slurm, warm
from lim.runner.jobs import Jobs, Wildcards
from lim.runner.notices import failure, lock_notice, tell
from lim.store.freshness import CODE_CHANGED, SETTINGS_CHANGED
from lim.store.job import forced_mark
from lim.store.paths import PARTIAL

#: The trainer saves when this signal warns of the time limit. Other jobs ignore it.
_WARNING = "--signal=URG@180"


class _Reason(Reason):
    """Why a job runs: lim's objection to its stored result, in place of what dates and Snakemake's records say."""

    _IGNORED = ("params_changed", "code_changed", "input_changed", "no_metadata", "outdated_metadata")

    def __init__(self, objection: str) -> None:
        super().__init__()
        self.objection = objection

    def clear(self) -> None:
        super().clear()
        self.objection = ""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (value and name in self._IGNORED):
            super().__setattr__(name, value)

    @property
    def updated_input(self) -> set[str]:
        return set()

    def get_names(self) -> Iterator[str]:
        yield from super().get_names()
        yield from filter(None, [self.objection.partition(":")[0]])

    def __str__(self) -> str:
        own = self.objection[:1].upper() + self.objection[1:]
        return super().__str__() if self.finished else "; ".join(filter(None, [own, super().__str__()]))

    def __bool__(self) -> bool:
        return super().__bool__() or (bool(self.objection) and not self.finished)


class Bridge:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow, self._started = workflow, time.time()
        with one_line_errors():
            for file in workflow.configfiles:  # Snakemake's reader drops the first of two equal keys
                read_yaml(Path(file))
            self.jobs = Jobs(config, DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method)
        if workflow.is_main_process:
            tell(lock_notice())

    def take_over(self) -> None:
        """Call this after the last rule."""
        self._rules = {rule.name for rule in self._workflow.rules if "{params.launch}" in (rule.shellcmd or "")}
        self._judge_by_provenance()
        self._leave_results_in_place()
        self._schedule()

    def start(self) -> None:
        running = {job: self.jobs.node(job.wildcards) for job in self._unfinished()}
        with one_line_errors():
            self.jobs.staleness.protect(running.values())
            if self.jobs.plan.config.preflight:
                stop_for(self.jobs.plan.config, [*running.values()], slurm.submissions(self._workflow, running))
            self.jobs.saved.write()
            PARTIAL.mkdir(parents=True, exist_ok=True)
            for job, node in running.items():
                reason, mark = self._workflow.dag.reason(job), forced_mark(*key(node))
                if reason.forced or reason.software_stack_changed:
                    mark.touch()
                else:
                    mark.unlink(missing_ok=True)
        if slurm.is_in_use(self._workflow):
            slurm.resubmit_preempted_jobs(self._workflow)
        if not (self.jobs.in_conda or self._workflow.non_local_exec) and repays_a_warm_start([*running.values()]):
            warm.start(self.jobs.import_path)

    def explain_failures(self) -> None:
        logs = (Path(log) for job in self._unfinished() for log in job.log)
        tell(dict.fromkeys(failure(log) for log in logs if log.exists() and log.stat().st_mtime >= self._started))

    def _unfinished(self) -> list[Any]:
        return [job for job in self._workflow.dag.needrun_jobs() if self._is_ours(job)]

    def _is_ours(self, job: Any) -> bool:
        return not job.is_group() and job.rule.name in self._rules

    def _judge_by_provenance(self) -> None:
        staleness = self.jobs.staleness

        @cache
        def begin() -> None:  # `--rerun-triggers` is not known while the rules are read
            triggers = {CODE_CHANGED: RerunTrigger.CODE, SETTINGS_CHANGED: RerunTrigger.PARAMS}
            staleness.overlooked = [why for why, one in triggers.items() if one not in self._workflow.rerun_triggers]
            tell(staleness.notices())

        def objection(job: Any) -> str:
            with one_line_errors():
                begin()
                return staleness.outdated(self.jobs.node(job.wildcards))

        def reason(dag: Any, job: Any) -> Any:
            if job not in dag._reason and self._is_ours(job):
                # On a cluster, a job's own Snakemake has been told what to run.
                dag._reason[job] = _Reason(objection(job) if self._workflow.is_main_process else "")
            return dag._reason[job]

        DAG.reason = reason
        # A user's file from a machine whose clock runs ahead is no fault.
        _skip(DAG, "check_output_mtime", lambda _dag, job, *_: self._is_ours(job))

    def _leave_results_in_place(self) -> None:
        """A result that outlived a killed or failed job is whole, and the job itself sets aside what it replaces."""

        def remove_logs(job: Any) -> bool:
            for log in job.log if self._is_ours(job) else ():
                Path(log).unlink(missing_ok=True)
            return self._is_ours(job)

        async def incomplete_files(dag: Any) -> list[str]:
            ours = {file for job in dag.jobs if self._is_ours(job) for file in job.output}
            return [file for file in await marked(dag) if file not in ours]

        marked, DAG.incomplete_files = DAG.incomplete_files, incomplete_files
        _skip(Job, "remove_existing_output", remove_logs)
        _skip(Job, "cleanup", lambda job, *_: self._is_ours(job))

    def _schedule(self) -> None:
        """When and where jobs run, which is the same for every rule."""
        workflow, jobs, limits = self._workflow, self.jobs, self._workflow.resource_settings
        ranks, depths = priorities(jobs.plan), small_groups(jobs.plan)
        if limits.cores is None and limits.nodes is None:  # `cores` in profiles/default would override the cluster's
            limits.cores = workflow.global_resources["_cores"] = available_cpu_count()
        if tables_are_light(jobs.plan):
            workflow.localrules("table")
        workflow.parent_groupids.update({f"small-{depth}": "small" for depth in depths.values()})

        def group(wildcards: Wildcards) -> str | None:
            depth = depths.get(key(jobs.node(wildcards)))
            return None if depth is None else f"small-{depth}"

        on_a_cluster = {
            "slurm_account": jobs.site.account,
            "slurm_partition": lambda wildcards, attempt: jobs.request(wildcards, attempt).partition,
            "slurm_extra": f"{_WARNING} {jobs.site.sbatch}".strip(),
            "nodes": 1,  # or SLURM may give a job its GPUs on several
            "tasks_per_gpu": 0,  # one command, however many GPUs: it starts its own ranks
            "lanes": 1,  # the profile allows one, so a group asks for the sum of its jobs' times, not of their cores
        }
        for rule in map(workflow.get_rule, self._rules):
            rule.priority = lambda wildcards: ranks[key(jobs.node(wildcards))]
            # Without `--jobs` there is no cluster, and these would only lengthen every job's listing.
            if rule.name not in workflow._localrules and (limits.nodes or not workflow.is_main_process):
                rule.group = rule.group or group
                for name, value in on_a_cluster.items():
                    if value is not None and name not in rule.resources:  # the command line has the last word
                        rule.resources[name] = value


def _skip(owner: type, name: str, handled: Callable[..., bool]) -> None:
    """Skip one of Snakemake's coroutines wherever `handled`, which gets its arguments, says so."""
    original = getattr(owner, name)

    @wraps(original)
    async def unless_handled(*arguments: Any) -> None:
        if not handled(*arguments):
            await original(*arguments)

    setattr(owner, name, unless_handled)
