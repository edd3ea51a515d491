"""What a run says and does before it starts, and after it fails."""

import time

from lim.runner import warm
from lim.plan.scheduling import repays_a_warm_start

STARTED = time.time()


def tell(line):
    if line:
        print(f"lim: {line}", file=sys.stderr)


def lock_notice():
    """Snakemake's own message names a flag, but not the command, which for `lim run` is not Snakemake."""
    if "--unlock" in sys.argv or not any(Path(".snakemake", "locks").glob("*")):
        return ""
    unlock = os.environ.get("LIM_UNLOCK") or shlex.join(["snakemake", "--unlock", *sys.argv[1:]])
    return (
        "another run is using this directory, or a killed one left it locked. "
        f"If none is running, run `{unlock}` and then this command again; finished work and saved training are kept"
    )


def unfinished_nodes():
    return [node(job.wildcards) for job in workflow.dag.needrun_jobs() if job.rule.shellcmd == COMMAND]


def failures():
    """The last error in each failed job's log, which for bad input is the whole story."""
    causes = {}
    for log in (Path(log) for job in workflow.dag.needrun_jobs() for log in job.log):
        if log.exists() and log.stat().st_mtime >= STARTED:
            lines = (log.read_text(errors="replace").strip() or "the job was stopped").splitlines()
            last = ([line for line in lines if re.match(r"lim: |[\w.]*(Error|Exception)\b", line)] or lines)[-1]
            causes[last.removeprefix("lim: ") if last.startswith("lim: ") else f"{last} (see {log})"] = None
    return list(causes)


if workflow.is_main_process:
    tell(lock_notice())
    with one_line_errors():
        tell(STALENESS.notice())


onstart:
    with one_line_errors():
        STALENESS.protect(unfinished_nodes())
    if not (IN_CONDA or workflow.non_local_exec) and repays_a_warm_start(unfinished_nodes()):
        warm.start(IMPORT_PATH)


onerror:
    for cause in failures():
        tell(cause)
