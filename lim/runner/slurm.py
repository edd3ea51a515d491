"""What lim asks of Snakemake's SLURM plugin, and mends in it."""

import shlex
from collections.abc import Iterable
from typing import Any

from lim.doctor.cluster import Submission
from lim.plan.resources import Request


def is_in_use(workflow: Any) -> bool:
    return type(workflow.executor_settings).__module__ == "snakemake_executor_plugin_slurm"


def submissions(workflow: Any, jobs: Iterable[Any]) -> list[Submission]:
    """What these jobs will ask for, after the command line has had its say."""
    if not is_in_use(workflow):
        return []
    settings, found = workflow.executor_settings, []
    for job in (job for job in jobs if not job.is_local):
        asked = job.resources.get
        request = Request(job.threads, asked("gpu") or 0, asked("mem_mb"), asked("runtime"), asked("slurm_partition"))
        options = {"account": asked("slurm_account"), "qos": settings.qos or asked("qos")}
        options |= {"constraint": asked("constraint"), "reservation": settings.reservation}
        options["clusters"] = asked("cluster") or asked("clusters") or asked("slurm_cluster")
        words = [f"--{name}={value}" for name, value in options.items() if value]
        found.append(Submission(request, (*words, *shlex.split(asked("slurm_extra") or ""))))
    return found


def resubmit_preempted_jobs(workflow: Any) -> None:
    """The plugin waits for SLURM to requeue a preempted job, which the profile forbids, so it would wait for ever.

    Such a job now counts as cancelled. It did nothing wrong, so it uses up no retry and asks for no more.
    """
    import snakemake_executor_plugin_slurm as plugin

    if workflow.executor_settings.requeue or not workflow.executor_settings.no_requeue:
        return
    query, report, preempted = plugin.query_job_status, plugin.Executor.report_job_error, set[str]()

    async def query_job_status(*arguments: Any) -> Any:
        states, seconds = await query(*arguments)
        preempted.update(id_ for id_, state in (states or {}).items() if state == "PREEMPTED")
        return states and {id_: "CANCELLED" if id_ in preempted else state for id_, state in states.items()}, seconds

    def report_job_error(executor: Any, submitted: Any, *arguments: Any, **details: Any) -> None:
        if submitted.external_jobid in preempted:
            submitted.job.attempt -= 1
            executor.logger.warning(f"SLURM preempted job {submitted.external_jobid}; it is submitted again.")
        report(executor, submitted, *arguments, **details)

    plugin.query_job_status, plugin.Executor.report_job_error = query_job_status, report_job_error
