"""What a release stored stays in use. `store.py` had each release make its archive."""

import json
import re
import shutil
import sys
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import torch

from lim.registry import TASKS
from scripts import equivalent
from tests.support.workflow import ROOT, call, jobs, lim, snakemake

pytestmark = pytest.mark.workflow
DERIVED = {"table", "figure", "diagram", "page", "audit"}
#: An audit has gained an anchored profile and a trace, and the smoke preset an adapter.
ADDED = {"conductance", "trace", "untuned", "tune"}


@pytest.fixture(params=equivalent.RELEASES, ids=lambda release: release.name)
def stored(request, tmp_path):
    return equivalent.unpack(request.param, tmp_path)


def run(stored, *arguments, config="every_kind.yaml"):
    return snakemake(stored, *arguments, "--scheduler=greedy", "--configfile", stored / config)


def contents(folder):
    return {file: file.read_bytes() for file in folder.glob("results/runs/*/*/**/*") if file.is_file()}


def test_just_the_code_that_gives_the_golden_outputs_is_declared_equivalent():
    done = call([sys.executable, ROOT / "scripts/equivalent.py", "--check"], check=False)
    assert done.returncode == 0, done.stdout


def test_another_number_is_a_difference(stored, monkeypatch):
    monkeypatch.chdir(stored)
    node = next(node for node, _ in equivalent.golden_runs().values() if node.stage == "conductance")
    assert list(equivalent.differences(node)) == []
    shutil.rmtree("again")
    scores = pd.read_parquet(node.path / "conductance.parquet")
    column = scores.select_dtypes("floating").columns[0]
    scores.loc[scores[column].abs().idxmax(), column] *= 1.01
    scores.to_parquet(node.path / "conductance.parquet")
    (told,) = equivalent.differences(node)
    assert column in told


def test_the_first_release_is_covered_for_every_task_and_family(tmp_path):
    folder = equivalent.unpack(ROOT / "tests/golden/05e1ff4.tar.xz", tmp_path)
    decoders = ("gpt2", "llama", "variant")
    stages = dict.fromkeys(("train", "evaluate", "emergence"), (*decoders, "rnn", "t5"))
    for stage, families in (stages | dict.fromkeys(("sinks", "ablate"), decoders)).items():
        names = (run.name.split("-") for run in (folder / "results/runs" / stage).iterdir())
        assert {(task, family) for family, _, task, *_ in names} == set(product([*TASKS][:8], families)), stage


def test_no_run_is_made_again(stored):
    done = run(stored, "all", "--dry-run")
    made = re.findall(r"(?m)^ +output: (results/runs/\S+)$", done.stdout)
    assert made and not [path for path in made if (stored / path).exists()]
    assert set(jobs(done)) == DERIVED | ADDED


def test_tables_figures_and_pages_are_made_from_the_stored_runs(stored):
    before = contents(stored)
    assert "dataset: results/runs/dataset/" in lim(stored, "why", "results/smoke/figures/task_demands.png").stdout
    assert set(jobs(run(stored, "all", config="options.yaml"))) == DERIVED | ADDED
    assert before.items() <= contents(stored).items()


def test_unfinished_training_goes_on(stored):
    (state,) = stored.glob("results/runs/partial/*/resume.pt")
    step = torch.load(state, weights_only=True)["progress"]["step"]
    checkpoint = Path("results/runs/train", state.parent.name.removeprefix("train-").rpartition("-")[0])
    unbroken = (stored / checkpoint).rename(stored / "unbroken")
    assert jobs(run(stored, checkpoint)) == {"train": 1}
    assert json.loads((stored / checkpoint / "training.json").read_text())["resumed_at"] == step > 0
    weights = (equivalent.weights(folder / "model.safetensors") for folder in (stored / checkpoint, unbroken))
    torch.testing.assert_close(*weights, rtol=equivalent.RELATIVE, atol=equivalent.ABSOLUTE)


def test_damage_is_found_without_checksums(stored):
    files = ["evaluate/*/events.parquet", "text/story-*/words.txt", "train/rnn-*/model.safetensors"]
    for pattern in files:
        file = min(stored.glob(f"results/runs/{pattern}"))
        file.write_bytes(file.read_bytes()[:-9])
    told = "".join(lim(stored, "plan", "--configfile", config).stdout for config in stored.glob("*.yaml"))
    assert all(f"damaged: {Path(pattern).name} is cut short" in told for pattern in files)
