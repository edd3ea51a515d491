import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from lim.config.training import DataSettings
from lim.errors import LimError
from lim.registry import TASKS, load_task
from lim.tasks import generate, pools
from lim.tasks.dataset import Dataset
from lim.training.batches import Batches


def worded(dataset):
    """Each training row as (prompt, response without padding, scored tokens), in words."""
    words = np.array(dataset.vocabulary.tokens)
    for row in pd.read_parquet(dataset.folder / "train.parquet").itertuples():
        response = words[row.response].tolist()
        yield (
            words[row.prompt].tolist(),
            [w for w in response if w != "<pad>"],
            words[row.response[row.scored]].tolist(),
        )


def test_free_recall_asks_for_every_item_once(make_dataset):
    for prompt, response, scored in worded(make_dataset("free_recall")):
        assert (prompt[0], prompt[-1], response[-1]) == ("<SoS>", "<EoS>", "<end>")
        assert len(set(prompt[1:-1])) == 6
        assert sorted(response[:-1]) == sorted(prompt[1:-1])
        assert scored == response


@pytest.mark.parametrize("task", ["running_span", "combined"])
def test_a_span_is_the_last_n_items(make_dataset, task):
    spans = set()
    for prompt, response, scored in worded(make_dataset(task)):
        items, n = prompt[1:7], int(prompt[7].removeprefix("<RECALL_")[:-1])
        spans.add(n)
        assert sorted(response[:n]) == sorted(items[-n:])
        if task == "combined":
            assert response[n] == "<sep>"
        assert sorted(response[n + 1 : -1]) == (sorted(items) if task == "combined" else [])
        assert response[-1] == "<end>"
        assert scored == response
    assert spans == {1, 2, 3}


@pytest.mark.parametrize("task", ["completion_uniform", "completion_recency", "completion_combined"])
def test_a_completion_is_what_follows_its_cue(make_dataset, task):
    for prompt, response, scored in worded(make_dataset(task)):
        items = prompt[1:7]
        assert all(len(item) == 1 for item in items)
        rounds = [part.split() for part in " ".join(prompt[8:] + response).split("<sep>")]
        assert len(rounds) == (2 if task == "completion_combined" else 1)
        for words in rounds:
            start = items.index(words[0])
            assert words == [*items[start : start + 2], "<blank>", "<blank>", *items[start + 2 : start + 4]]
        assert scored == [word for words in rounds for word in words[-2:]]


@pytest.mark.parametrize(("task", "recency"), [("uniform", 0), ("recency", 1), ("combined", 0.5)])
def test_cues_are_drawn_with_the_papers_weights(task, recency):
    data, count = DataSettings(), 20_000
    weights = np.array([sum(0.01 + max(0, i - 9) / 7 for i in range(s + 2, s + 6)) for s in range(1, 12)])
    trained = recency * weights / weights.sum() + (1 - recency) / 11
    lists, rng = np.tile(100 + np.arange(16), (count, 1)), np.random.default_rng(0)
    module = load_task(f"completion_{task}")
    starts = module.examples(lists, data, rng).prompt[:, 18] - 100
    assert chisquare(np.bincount(starts), trained * count).pvalue > 0.001
    tested = {probe.segments[0].name: probe.segments[0].cue - 1 for probe in module.probes(lists, data, rng)}
    assert chisquare(np.bincount(tested.pop("completion"))).pvalue > 0.001
    assert list(tested) == (["completion_trained"] if recency else [])
    for starts in tested.values():
        assert chisquare(np.bincount(starts), trained * count).pvalue > 0.001


@pytest.mark.parametrize("share", [0, 0.3, 1])
@pytest.mark.parametrize("task", ["free_recall", "running_span", "combined"])
def test_the_floor_is_the_entropy_of_the_targets(task, share):
    data, count = DataSettings(list_length=3, max_span=2, ordered_share=share), 30_000
    examples = load_task(task).examples(np.tile([50, 51, 52], (count, 1)), data, np.random.default_rng(0))
    prompts = [row.tobytes() for row in examples.prompt]
    pairs = list(zip(prompts, (row.tobytes() for row in examples.response), strict=True))
    by_prompt, by_pair = Counter(prompts), Counter(pairs)
    frequency = [by_pair[pair] / by_prompt[pair[0]] for pair in pairs]
    np.testing.assert_allclose(np.exp(-examples.surprisal), frequency, atol=0.015)


def test_the_floor_of_shuffled_free_recall(make_dataset):
    block = make_dataset().train_block(0)
    assert block.surprisal.sum() / block.scored.sum() == pytest.approx(math.log(720) / 7)


def test_lists_are_drawn_uniformly():
    lists = generate.draw_lists(
        12_000, DataSettings(list_length=3, pool_size=5, test_lists=1), np.random.default_rng(0)
    )
    counts = np.unique(lists, axis=0, return_counts=True)[1]
    assert len(counts) == 60
    assert chisquare(counts).pvalue > 0.001


def test_test_lists_are_unseen_even_when_few_lists_exist(make_dataset):
    dataset = make_dataset(list_length=3, pool_size=5, test_lists=30, train_lists=500, shuffles=3)
    test = {tuple(row) for block in dataset.test_blocks() for row in block.lists}
    train = [[tuple(row[1:-1]) for row in dataset.train_block(index).prompt] for index in range(3)]
    assert len(test) == len(set(train[0])) == 30
    assert not test & set(train[0])
    assert train[0] == train[1] == train[2]
    assert (dataset.train_block(0).response != dataset.train_block(1).response).any()


@pytest.mark.parametrize("task", TASKS)
def test_a_seed_fixes_a_dataset(make_dataset, tmp_path, task):
    first = make_dataset(task)
    for seed in (1, 2):
        generate.write_dataset(tmp_path, task, first.data, seed)
        for name in ("train.parquet", "test.parquet"):
            assert ((tmp_path / name).read_bytes() == (first.folder / name).read_bytes()) == (seed == 1)


def test_each_epoch_uses_every_row_once_in_a_new_order(make_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(generate, "BLOCK", 16)
    generate.write_dataset(tmp_path, "free_recall", make_dataset().data, 1)
    batches = Batches(Dataset(tmp_path), 40, seed=1)
    stream = [tuple(row) for step in range(5) for row in batches[step].prompt]
    stored = sorted(map(tuple, pd.read_parquet(tmp_path / "train.parquet").prompt))
    assert sorted(stream[:100]) == sorted(stream[100:]) == stored
    assert stream[:100] != stream[100:]
    assert [tuple(row) for row in Batches(Dataset(tmp_path), 40, seed=1)[3].prompt] == stream[120:160]
    assert [block.numbers.tolist() for block in Dataset(tmp_path).test_blocks(18)] == [[*range(1, 17)], [17, 18]]


def test_a_users_nouns_stay_text(tmp_path):
    file = tmp_path / "nouns.txt"
    file.write_text("NA\r\n007\r\n\r\n ice cream \r\nNA\r\nSeán\r\n", encoding="utf-16")
    assert pools.nouns(4, np.random.default_rng(0), file) == ("NA", "007", "ice_cream", "Seán")
    with pytest.raises(LimError, match=r"4 distinct nouns in .*nouns\.txt"):
        pools.nouns(5, np.random.default_rng(0), file)
    file.write_text("cat\n<end>\n")
    with pytest.raises(LimError, match="markers"):
        pools.nouns(2, np.random.default_rng(0), file)


def test_symbols_go_beyond_ascii():
    assert len({symbol for symbol in pools.symbols(500) if len(symbol.strip()) == 1}) == 500
