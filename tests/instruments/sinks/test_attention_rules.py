"""The sinks, mask and ablate scripts, run as their nodes order them."""

import json
import runpy
from dataclasses import replace

import pandas as pd
import pytest
import torch

from lim.config.attention import AblationSettings, SinkSettings
from lim.config.training import DataSettings, ShapeSettings
from lim.instruments.recall.run import recall_events
from lim.instruments.sinks.ablation_study import ablations
from lim.instruments.sinks.mask import Mask
from lim.models.scratch.build import build_model, save_checkpoint
from lim.plan.attention import ablate_node, mask_node, sinks_node
from lim.plan.node import Cost, run_node
from lim.store.job import execute
from lim.store.paths import WORKFLOW
from lim.tasks.dataset import Dataset
from lim.tasks.generate import write_dataset
from lim.tasks.vocabulary import first_item
from tests.support.small_causal import small_causal

DATASET, CHECKPOINT = run_node("dataset", "lists", {}), run_node("train", "model", {})


def compute(node):
    execute(node.order(), runpy.run_path(str(WORKFLOW / "workflow" / "scripts" / f"{node.stage}.py"))["main"])
    return node.path


@pytest.mark.parametrize(("family", "task"), [("gpt2", "free_recall"), ("llama", "combined")])
def test_every_ablation_recalls_the_same_trials(family, task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATASET.path.mkdir(parents=True)
    CHECKPOINT.path.mkdir(parents=True)
    write_dataset(DATASET.path, task, DataSettings(list_length=8, train_lists=10, test_lists=30), seed=1)
    dataset = Dataset(DATASET.path)
    torch.manual_seed(0)
    shape = ShapeSettings(family=family, width=16, init_scale=0.3)
    model = build_model(shape, len(dataset.vocabulary.tokens), dataset.sequence_length).eval()
    save_checkpoint(model, dataset.vocabulary, CHECKPOINT.path)

    settings = SinkSettings(trials=10, strongest=3)
    sinks = sinks_node("m", DATASET, CHECKPOINT, settings, Cost())
    mask = mask_node("m", sinks, settings)
    ablate = ablate_node("m", DATASET, CHECKPOINT, mask, AblationSettings(trials=12), 1, (1, 8), Cost())
    assert list(pd.read_csv(compute(sinks) / "sinks.csv")) == ["layer", "head", "alpha", "alpha_prompt", "share_above"]
    chosen = Mask.read(compute(mask))
    assert (chosen.found, len(chosen.heads)) == (False, 3)

    events = dict(iter(pd.read_parquet(compute(ablate) / "events.parquet").groupby("ablation", sort=False)))
    assert [*events] == [
        "intact",
        "column",
        "head",
        "layer",
        "random_heads",
        "matched_mass",
        "position_1",
        "position_8",
    ]
    runs = {name: run.drop(columns="ablation").reset_index(drop=True) for name, run in events.items()}
    plain = recall_events(model, dataset, seed=1, limit=12)
    pd.testing.assert_frame_equal(runs.pop("intact"), plain.events)
    studied = plain.events.query("trial_type == 'study'").to_numpy().tolist()
    for run in runs.values():
        assert run.query("trial_type == 'study'").to_numpy().tolist() == studied
        assert not run.equals(plain.events)
    # Position k is ablated at token k + 1.
    assert [token >= first_item(7) for token in plain.sequences[0][:10]] == [False, *[True] * 8, False]

    records = json.loads((ablate.path / "ablations.json").read_text())
    assert (len(records["random_heads"]["heads"]), records["random_heads"]["matched"]) == (1, False)
    assert 0 < records["matched_mass"]["mass_removed"] < records["matched_mass"]["mass_wanted"]


def test_random_heads_are_as_many_as_the_sinks_and_none_of_them():
    mask, config = Mask(0.8, True, ((1, 1), (2, 3), (3, 4)), (0.9,) * 3), small_causal("gpt2").config
    draws = [ablations(config, mask, AblationSettings(positions=(2,)), seed) for seed in range(30)]
    assert {len(set(draw["random_heads"].heads) - set(mask.heads)) for draw in draws} == {3}
    assert len({head for draw in draws for head in draw["random_heads"].heads}) == 12 - 3
    assert draws[0]["position_2"] == replace(draws[0]["column"], token=3)


def test_a_new_threshold_makes_a_new_mask_from_the_same_sinks():
    usual, lower = SinkSettings(), SinkSettings(threshold=0.6)
    sinks = sinks_node("m", DATASET, CHECKPOINT, usual, Cost())
    assert sinks_node("m", DATASET, CHECKPOINT, lower, Cost()).path == sinks.path
    assert mask_node("m", sinks, lower).path != mask_node("m", sinks, usual).path
