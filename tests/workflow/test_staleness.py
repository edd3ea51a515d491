"""What an edit reruns, and what becomes of the checkpoints."""

import json
import re
import shutil

import pytest

from tests.support.workflow import SMOKE, jobs, lim, snakemake

pytestmark = [pytest.mark.workflow, pytest.mark.xdist_group("smoke")]

TRAINER = "lim/training/train.py"
AFTER_TRAINING = {"train", "evaluate", "sinks", "mask", "ablate", "emergence", "table", "figure", "page"}


def edit(code, file, line="assert True"):
    with (code / file).open("a") as source:
        source.write(f"\n{line}\n")


def dry_run(results, code, *settings):
    return snakemake(results, "all", "--dry-run", *SMOKE, *settings, tree=code)


def checkpoints(results):
    return sorted(record.parent for record in results.glob("results/runs/train/[!.]*/provenance.json"))


def pretend_it_took_hours(checkpoint):
    file = checkpoint / "provenance.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"seconds": 7200}))


def test_comments_a_move_and_the_conda_file_rerun_nothing(results, code):
    for file in (
        TRAINER,
        "lim/plots/style.py",
        "lim/instruments/recall/curves.py",
        "workflow/scripts/train.py",
        "envs/lim.yaml",
    ):
        edit(code, file, "# a comment")
    trainer = code / TRAINER
    trainer.write_text(trainer.read_text().replace('"""', '"""Reworded. ', 1))
    assert jobs(dry_run(results, code)) == {}


def test_an_edited_plot_reruns_only_that_plot(results, code):
    edit(code, "lim/studies/memory/figures/task_demands.py")
    assert jobs(dry_run(results, code)) == {"figure": 1, "page": 1}


@pytest.mark.parametrize("measure", ["instruments/recall/curves", "stats/intervals"])
def test_an_edited_measure_reruns_no_model(results, code, measure):
    edit(code, f"lim/{measure}.py")
    assert set(jobs(dry_run(results, code))) == {"table", "figure", "page", "audit"}


def test_an_edited_trainer_reruns_training_and_what_follows_even_without_snakemakes_records(results, code):
    edit(code, TRAINER)
    shutil.rmtree(results / ".snakemake")
    done = dry_run(results, code)
    assert set(jobs(done)) == AFTER_TRAINING
    assert jobs(done)["train"] == len(checkpoints(results))
    reasons = re.findall(r"^rule train:\n(?: +\w.*\n)*? +reason: (.*)", done.stdout, re.M)
    assert reasons == ["Code changed"] * len(checkpoints(results))
    assert f"has made {len(checkpoints(results))} checkpoints" in done.stdout

    plan = lim(results, "plan", "--preset", "smoke", tree=code).stdout
    assert {rule: int(n) for rule, n in re.findall(r"^(\w+) +\d+ +([1-9]\d*) ", plan, re.M)} == jobs(done)
    assert re.search(r"^train .* code changed$", plan, re.M)


def test_a_changed_setting_reruns_only_the_stages_that_use_it(results, code):
    found = jobs(dry_run(results, code, "evaluation={temperature: 0.5}"))
    assert "evaluate" in found
    assert not {"dataset", "train", "sinks", "conductance"} & set(found)


def test_keep_keeps_checkpoints_whatever_code_changed(results, code):
    edit(code, TRAINER)
    edit(code, "lim/tasks/dataset.py")
    done = dry_run(results, code, "stale_checkpoints=keep")
    assert not {"dataset", "train"} & set(jobs(done))
    assert "are kept" in done.stdout


def test_any_dear_stage_can_be_kept_through_an_edit(results, code):
    edit(code, "lim/instruments/conductance/run.py")
    asked = dry_run(results, code)
    assert "conductance" in jobs(asked) and "keep_stale=[conductance]" in asked.stdout
    assert jobs(dry_run(results, code, "keep_stale=[conductance]")) == {}
    assert jobs(dry_run(results, code, "--rerun-triggers", "mtime")) == {}


def test_hours_of_training_are_discarded_only_on_request_and_then_set_aside(results, code):
    checkpoint = checkpoints(results)[0]
    pretend_it_took_hours(checkpoint)
    old = {file.name: file.read_bytes() for file in checkpoint.iterdir()}
    edit(code, TRAINER)

    def run(*options):
        return snakemake(results, checkpoint.relative_to(results), *SMOKE, *options, tree=code, check=False)

    asked = run()
    assert asked.returncode != 0
    assert re.match(r"lim: stopped .* 1 checkpoint \(2.0 h .*stale_checkpoints=keep", asked.stdout.splitlines()[-1])
    assert jobs(run("stale_checkpoints=keep")) == {}
    assert run("stale_checkpoints=keep", "--force").returncode != 0
    assert {file.name: file.read_bytes() for file in checkpoint.iterdir()} == old

    assert run("stale_checkpoints=retrain").returncode == 0
    (aside,) = results.glob(f"results/runs/stale/{checkpoint.name}-*")
    assert {file.name: file.read_bytes() for file in aside.iterdir()} == old
    assert (checkpoint / "provenance.json").read_bytes() != old["provenance.json"]


def test_a_checkpoint_that_lost_its_provenance_is_set_aside_too(results):
    checkpoint = checkpoints(results)[0]
    (checkpoint / "provenance.json").write_text("")
    snakemake(results, checkpoint.relative_to(results), *SMOKE)
    assert list(results.glob(f"results/runs/stale/{checkpoint.name}-*/model.safetensors"))


def test_a_deleted_run_is_made_again_only_when_its_code_changes(results, code):
    shutil.rmtree(results / "results/runs/dataset")
    assert jobs(dry_run(results, code)) == {}
    edit(code, "lim/tasks/completion_uniform.py")
    done = dry_run(results, code)
    assert jobs(done)["train"] >= 1 and "Code changed: that of results/runs/dataset/completion_uniform" in done.stdout
    assert "train" not in jobs(dry_run(results, code, "stale_checkpoints=keep"))


def test_a_damaged_dataset_costs_no_training(results):
    checkpoint = checkpoints(results)[0]
    pretend_it_took_hours(checkpoint)
    (dataset,) = json.loads((checkpoint / "provenance.json").read_text())["inputs"]["dataset"]
    (results / dataset / "train.parquet").write_bytes(b"")
    assert f"build {dataset} by its path first" in snakemake(results, "all", *SMOKE, check=False).stdout
    snakemake(results, dataset, *SMOKE)
    assert jobs(snakemake(results, "all", "--dry-run", *SMOKE)) == {}


def test_snakemakes_own_listing_sees_no_change_in_a_move(results, code):
    summary = snakemake(results, "all", "--summary", *SMOKE, tree=code).stdout
    assert "no update" in summary and "params changed" not in summary and "update pending" not in summary
