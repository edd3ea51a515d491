"""The SLURM profile on real daemons. `make test-slurm` starts them."""

import json
import os
import subprocess
import time
from contextlib import contextmanager

import pandas as pd
import pytest
import yaml

from lim.config.load import load_config
from lim.plan.graph import Plan
from tests.support.hub import gated_hub
from tests.support.workflow import ROOT, SMOKE, call, lim, snakemake, snakemake_command, wait_for

pytestmark = [
    pytest.mark.slurm,
    pytest.mark.skipif("LIM_TEST_SLURM" not in os.environ, reason="submits and cancels jobs: use `make test-slurm`"),
]

# Polling at the profile's pace would double the time that these tests take.
ON_SLURM = ("--profile=slurm", "--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1")


def queue(fields, states="all"):
    """The given fields of each job, oldest first."""
    listing = call(["squeue", "--noheader", f"--states={states}", "--sort=i", f"--format={fields}"]).stdout
    return [line.split() for line in listing.splitlines()]


def one_model(folder, **training):
    """The arguments that train a single toy model, and the path of its checkpoint."""
    settings = {
        "preset": "smoke",
        "run": ["alone"],
        "experiments": {"alone": {"models": ["gpt2"], "tasks": ["free_recall"], "training": training}},
    }
    folder.mkdir()
    (folder / "alone.yaml").write_text(yaml.safe_dump(settings))
    (checkpoint,) = Plan(load_config(settings)).nodes("train")
    return (checkpoint.path, "--configfile", folder / "alone.yaml"), folder / checkpoint.path


@contextmanager
def running(folder, *arguments):
    """A run on the cluster, which must succeed. Yields `wait_for`, which gives up if the run ends first."""
    log, command = folder.with_suffix(".log"), snakemake_command(folder, *ON_SLURM, *arguments)
    with log.open("w") as output, subprocess.Popen(command, cwd=ROOT, stdout=output, stderr=output) as run:

        def meanwhile(condition):
            def checked():
                assert run.poll() is None, log.read_text()[-6000:]
                return condition()

            return wait_for(checked, 600)

        try:
            yield meanwhile
            assert run.wait(1200) == 0, log.read_text()[-6000:]
        finally:
            run.terminate()


def occupy(node, *options):
    """Someone else's job."""
    words = ["--parsable", f"--nodelist={node}", "--mem=1", "--job-name=other", "--no-requeue", *options]
    return call(["sbatch", *words, "--output=/dev/null", "--wrap=sleep 3000"]).stdout.strip()


def test_smoke_gives_a_local_runs_tables_through_preemption_a_failed_node_and_a_wait_for_gpus(smoke, tmp_path):
    cluster, earlier = tmp_path / "on the cluster", len(queue("%i"))
    # Smoke has no job that is worth a GPU. This one is planned as a million steps, and stops at its first check.
    large = {"models": ["gpt2"], "tasks": ["free_recall"], "sweep": {"training.steps": [10**6]}, "ablate": False}
    large["training"] = {"stop_gap": 100, "processes": 4}
    (tmp_path / "large.yaml").write_text(yaml.safe_dump({"experiments": {"large": large}}))
    for node in ("one", "two"):  # four GPUs are free, but not on one node
        occupy(node, "--partition=urgent", "--gpus=2")

    def ours(states="all"):
        return [job for job in queue("%j %i %T %P %N", states)[earlier * (states == "all") :] if job[0] != "other"]

    def held_still():
        """A job of ours that is in mid-run, and cannot end by itself."""
        for _, job, _, _, node in ours("running"):
            if (
                any(cluster.glob("results/logs/*/*.log"))
                and not call(["scancel", "-f", "-s", "STOP", job], check=False).returncode
            ):
                time.sleep(1)
                if [job] in queue("%i", "running,stopped"):
                    return job, node

    with running(cluster, "all", "--configfile", tmp_path / "large.yaml", *SMOKE) as meanwhile:
        preempted, node = meanwhile(held_still)
        urgent = occupy(node, "--partition=urgent", "--cpus-per-task=2")
        meanwhile(lambda: [urgent] in queue("%i", "running"))
        call(["scancel", urgent])

        waiting = meanwhile(lambda: [job for job in ours("pending") if job[3] == "gpu"])[0][1]
        failed, node = meanwhile(held_still)
        assert [waiting] in queue("%i", "pending")
        call(["scontrol", "update", f"NodeName={node}", "State=down", "Reason=test"])
        meanwhile(lambda: [failed] in queue("%i", "node_fail"))
        call(["scontrol", "update", f"NodeName={node}", "State=resume"])  # with all four GPUs free
    call(["scancel", "--name=other"])

    states = {job: state for _, job, state, *_ in ours()}
    assert (states[preempted], states[failed], states[waiting]) == ("PREEMPTED", "NODE_FAIL", "COMPLETED")
    assert set(states.values()) == {"PREEMPTED", "NODE_FAIL", "COMPLETED"}
    shown = call(["scontrol", "show", "job", waiting]).stdout
    assert "NumNodes=1 " in shown and "gpu:4" in shown
    assert len(states) < len(list(cluster.glob("results/runs/*/*/provenance.json"))) / 2, "small jobs are grouped"
    log = cluster.with_suffix(".log").read_text()
    assert "localrule figure:" in log and f"SLURM preempted job {preempted}" in log

    tables = sorted(path.relative_to(smoke) for path in smoke.glob("results/smoke/tables/*.parquet"))
    assert tables
    for table in tables:
        found = pd.read_parquet(cluster / table)
        if table.stem == "claims":
            found = found[~found["condition"].fillna("").str.startswith("large")].reset_index(drop=True)
        pd.testing.assert_frame_equal(found, pd.read_parquet(smoke / table), obj=str(table))


def test_the_doctor_names_every_problem_in_one_run(tmp_path):
    (tmp_path / "site.yaml").write_text("{partition: nowhere, gpu_partition: gpu, max_cores: 2}")
    (tmp_path / "results").mkdir()
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"profiles": {"texts": ["story", "albedo"]}}))
    call(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", tmp_path / "results"])  # it ends with the cluster
    with gated_hub(tmp_path / "cache") as hub:
        env = hub | {"LIM_SITE": str(tmp_path / "site.yaml"), "LIM_DEVICE": ""}
        arguments = ("--configfile", tmp_path / "mine.yaml", "--config", "preset=paper")
        done = lim(tmp_path, "doctor", "--profile=slurm", *arguments, env=env | {"LOCAL_RANK": "99"}, check=False)
        earlier = queue("%i")
        stopped = snakemake(tmp_path, *ON_SLURM, "all", *arguments, env=env, check=False)
    known_here = ("text 'albedo'", "Meta-Llama-3-8B' is gated", "the disk of results has 1 MB", "partition 'nowhere'")
    assert [words for words in known_here if words not in done.stdout or words not in stopped.stdout] == []
    assert "partition 'gpu' with GPUs: torch cannot use this job's GPU" in done.stdout
    assert done.returncode == stopped.returncode == 1 and queue("%i") == earlier


def test_the_doctor_passes_a_sound_cluster_and_tries_its_ranks(tmp_path):
    arguments, _ = one_model(tmp_path / "run", steps=10**6, processes=2)
    done = lim(tmp_path, "doctor", "--profile=slurm", *arguments[1:])
    assert "2 ranks trained together" in done.stdout and "Nothing was found" in done.stdout
    assert "measured on partition" in lim(tmp_path, "plan", *arguments[1:]).stdout


def test_training_goes_on_after_a_cancellation_and_after_its_time_limit(tmp_path):
    settings = {"steps": 500, "save_seconds": 3600}
    arguments, unbroken = one_model(tmp_path / "unbroken", **settings)
    snakemake(tmp_path / "unbroken", *arguments)
    folder = tmp_path / "broken"
    arguments, broken = one_model(folder, **settings)

    def saved_at():
        return max((file.stat().st_mtime_ns for file in folder.glob("results/runs/partial/*/resume.pt")), default=0)

    def job_that_saved_when_warned():
        before = saved_at()

        def warn():
            for (job,) in queue("%i", "running"):
                if saved_at() > before:
                    return job
                call(["scancel", "--signal=URG", job], check=False)

        return meanwhile(warn)

    with running(folder, *arguments) as meanwhile:
        call(["scancel", job_that_saved_when_warned()])
        wait_for(lambda: not queue("%i", "completing"))
        # SLURM looks at time limits twice a minute. Held still until then, the job is late on any machine.
        late = job_that_saved_when_warned()
        call(["scancel", "--signal=STOP", late])
        call(["scontrol", "update", f"JobId={late}", "EndTime=now+2"])

    cancelled, timed_out, last = queue("%T %m")[-3:]
    assert [cancelled[0], timed_out[0], last[0]] == ["CANCELLED", "TIMEOUT", "COMPLETED"]
    assert len({cancelled[1], timed_out[1], last[1]}) == 3, "each retry asks for more memory"
    assert json.loads((broken / "training.json").read_text())["resumed_at"] > 0
    assert (broken / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
