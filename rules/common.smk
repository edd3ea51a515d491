"""The bridge from the plan to Snakemake.

A rule's output has one wildcard, named after the rule, whose value is the name of a node. The
functions here look that node up, so a rule states only where its files go.
"""

import json
import os
import re
import shlex
import sys
from pathlib import Path

from snakemake.settings.enums import RerunTrigger
from snakemake.settings.types import DeploymentMethod

sys.path.insert(0, workflow.basedir)

from lim.config.load import load_config
from lim.errors import one_line_errors, unknown
from lim.store.paths import PACKAGE, WORKFLOW, digest
from lim.store.code import script_path
from lim.plan.graph import Plan
from lim.plan.resources import load_site, request
from lim.plan.scheduling import DOWNLOADS
from lim.plan.staleness import Staleness

with one_line_errors():
    PLAN = Plan(load_config(config))
    SITE = load_site()

STALENESS = Staleness(PLAN)
PRESET = f"results/{PLAN.config.name}"
ENVIRONMENT = str(WORKFLOW / "envs" / "lim.yaml")
IN_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method


def node(wildcards):
    ((stage, name),) = wildcards.items()
    found = PLAN.find(stage, name)
    if found is None:
        sys.exit(f"lim: preset {PLAN.config.name}: {unknown(stage, name, [one.name for one in PLAN.nodes(stage)])}")
    return found


def inputs(wildcards):
    """A node's inputs. Snakemake asks once for each job that it considers, which is the time to say that it is stale."""
    job = node(wildcards)
    paths = list(dict.fromkeys(str(parent.path) for parent in job.parents))
    if not workflow.is_main_process:
        return paths
    # Snakemake's own trigger, a digest in `params`, would forget everything along with `.snakemake/`.
    if RerunTrigger.PARAMS in workflow.rerun_triggers and STALENESS.outdated(job):
        workflow.dag.forcefiles.update(map(str, job.outputs))
    # Outputs are written whole, so one that outlived a killed run is finished work.
    workflow.dag.ignore_incomplete = True
    return list(map(ancient, paths)) if STALENESS.is_kept(job) else paths


def threads(wildcards):
    return request(node(wildcards).cost, SITE).cores


def import_path():
    """The PYTHONPATH that gives a job this very copy of lim."""
    if not IN_CONDA:
        here = [str(WORKFLOW)] if WORKFLOW == PACKAGE.parent else []
        return os.pathsep.join(filter(None, [*here, os.environ.get("PYTHONPATH")]))
    # An installed lim lies among other packages, which must not hide those of the conda environment.
    folder = Path(".snakemake", "lim", digest(str(PACKAGE))).absolute()
    if not (folder / "lim").is_symlink():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lim").symlink_to(PACKAGE)
    return str(folder)


IMPORT_PATH = import_path()


def command(wildcards, input):
    """Snakemake does not watch a param that takes `input`, so moving lim or a user's file reruns nothing."""
    job = node(wildcards)
    words = ["env", f"PYTHONPATH={IMPORT_PATH}"]
    if job.stage not in DOWNLOADS:
        words.append("HF_HUB_OFFLINE=1")
    words += ["python" if IN_CONDA else sys.executable, "-P", "-m", "lim.runner.launch", str(script_path(job.stage))]
    return f"{shlex.join(words)} <<< {shlex.quote(json.dumps(STALENESS.order(job)))}"


def caption(wildcards, input):
    """A figure's caption as reStructuredText in which nothing is markup."""
    return re.sub(r"([^\w\s]|_)", r"\\\1", " ".join(node(wildcards).caption.split()))


def asked(wildcards, attempt):
    return request(node(wildcards).cost, SITE, attempt)


PARAMS = {"command": command}

RESOURCES = {
    "mem_mb": lambda wildcards, attempt: asked(wildcards, attempt).memory_mb,
    "runtime": lambda wildcards, attempt: asked(wildcards, attempt).minutes,
    "gpu": lambda wildcards, attempt: asked(wildcards, attempt).gpus or None,
}

# Snakemake watches this text: to change it is to rerun every job.
COMMAND = "{params.command} > {log:q} 2>&1"
