"""What all rules share.

The config becomes a plan of jobs (`lim.plan`). A rule's output has one wildcard, named after the rule, whose value is
the name of one of them. These functions look that job up:

made_by(rule)     its inputs that another rule makes
users_file(role)  a file that the config names
plugins           the user's own Python files that it runs
launch, order     the command that starts a script of workflow/scripts/, and the JSON that the script reads
"""

import sys

sys.path.insert(0, workflow.basedir)

from lim.runner.bridge import Bridge
from lim.store.paths import WORKFLOW

BRIDGE = Bridge(workflow, config)
JOBS = BRIDGE.jobs
PLAN = JOBS.plan
PRESET = JOBS.folder.as_posix()
ENVIRONMENT = str(WORKFLOW / "envs" / "lim.yaml")

made_by, users_file, plugins, threads = JOBS.made_by, JOBS.users_file, JOBS.plugins, JOBS.threads

# Snakemake does not watch a param that takes `input`. Watched, these would make a moved checkout look like a change.
JOB = {
    "launch": lambda wildcards, input: JOBS.launch(wildcards),
    "order": lambda wildcards, input: JOBS.order(wildcards),
}
RESOURCES = {
    "mem_mb": lambda wildcards, attempt: JOBS.request(wildcards, attempt).memory_mb,
    "runtime": lambda wildcards, attempt: JOBS.request(wildcards, attempt).minutes,
    "gpu": lambda wildcards, attempt: JOBS.request(wildcards, attempt).gpus or None,
}


onstart:
    BRIDGE.start()


onerror:
    BRIDGE.explain_failures()
