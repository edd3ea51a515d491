import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import chisquare

from lim.instruments.recall.decode import NOTHING, decode
from lim.instruments.recall.run import recall_events
from lim.tasks.vocabulary import END, PAD, SEPARATOR
from tests.support.fixtures import FROM_SCRATCH
from tests.support.small_causal import small_causal


def next_logits(model, prompt, response):
    """One list, the whole sequence, no cache."""
    with torch.no_grad():
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": torch.tensor([prompt]), "decoder_input_ids": torch.tensor([[PAD, *response]])}
        else:
            inputs = {"input_ids": torch.tensor([prompt + response])}
        return model(**inputs, use_cache=False).logits[0, -1]


def plain_greedy(model, prompt, segments):
    """The response, and each segment's (outputs, cut, first probabilities)."""
    response, found = [], []
    for limit, closer in segments:
        outputs, cut, first = [], False, next_logits(model, prompt, response).softmax(0)
        while len(outputs) < limit and closer not in outputs:
            outputs.append(int(next_logits(model, prompt, response).argmax()))
            response.append(outputs[-1])
        if closer is not None and closer not in outputs:
            cut = int(next_logits(model, prompt, response).argmax()) != closer
            response.append(closer)
        found.append((outputs, cut, first))
    return response, found


@pytest.mark.parametrize(
    ("family", "task"),
    [*((family, "combined") for family in FROM_SCRATCH), ("gpt2", "running_span"), ("llama", "completion_recency")],
)
def test_recall_equals_plain_decoding_of_one_list_at_a_time(make_dataset, make_model, family, task):
    dataset = make_dataset(task)
    model, words = make_model(family, dataset), dataset.vocabulary.tokens
    recalls = recall_events(model, dataset, seed=7, limit=8, batch_size=5)
    events, trials, first_step = recalls.events, recalls.trials.set_index(["list", "segment"]), recalls.first_step
    stored = pd.read_parquet(dataset.folder / "test.parquet").query("list <= 8")
    assert len(trials) == len(stored)
    assert set(events.subject) == {7}
    for index, ((_, number), rows) in enumerate(stored.groupby(["probe", "list"])):
        prompt = rows.prompt.iloc[0].tolist()
        response, found = plain_greedy(model, prompt, [(r.asked.sum(), r.closer or None) for r in rows.itertuples()])
        assert (recalls.sequences[index], recalls.prompt_lengths[index]) == (prompt + response, len(prompt))
        for row, (outputs, cut, first) in zip(rows.itertuples(), found, strict=True):
            trial = events[(events.list == number) & (events.segment == row.segment)]
            study, recall = trial[trial.trial_type == "study"], trial[trial.trial_type == "recall"]
            assert study["item"].tolist() == [words[token] for token in prompt[1:7]]
            assert recall["item"].tolist() == [words[token] for token in outputs]
            assert trial.position.tolist() == [*range(1, 7), *range(1, len(outputs) + 1)]
            asked = {"free": range(1, 7), "span": range(7 - row.cue, 7)}.get(row.segment, [row.cue + 2, row.cue + 3])
            assert trial[trial.asked].position.tolist() == list(asked)
            assert trials.cut[number, row.segment] == cut
            exact = first_step[(first_step.list == number) & (first_step.segment == row.segment)].p
            np.testing.assert_allclose(exact, first[prompt[1:7]] if row.closer else [], atol=1e-5)


@pytest.mark.parametrize(
    ("says", "tokens", "outputs", "cut"),
    [
        ([20, 21, SEPARATOR, 22, 23, END], None, [[20, 21], [22, 23]], [False, False]),
        ([20, 21, 15, 22, 23, 15], [20, 21, SEPARATOR, 22, 23, END], [[20, 21], [22, 23]], [True, True]),
        ([SEPARATOR, 22, END], None, [[SEPARATOR, NOTHING], [22, END]], [False, False]),
        ([END, 21, SEPARATOR, SEPARATOR, 23, END], None, [[END, 21], [SEPARATOR, 23]], [False, False]),
    ],
)
def test_a_segment_ends_at_its_closer_or_is_cut(make_dataset, make_model, says, tokens, outputs, cut):
    model, script = make_model("gpt2", make_dataset(), vocabulary=30), iter(says)
    model.lm_head.register_forward_hook(lambda *_: torch.eye(30)[next(script)].reshape(1, 1, 30))
    prompt = torch.tensor([[10, 11]])
    responses = decode(model, prompt, torch.tensor([[2, 2]]), torch.tensor([SEPARATOR, END]), prompt)
    assert [token for token in responses.tokens[0].tolist() if token != NOTHING] == (tokens or says)
    assert (responses.outputs[0].tolist(), responses.cut[0].tolist()) == (outputs, cut)


def test_samples_follow_the_models_probabilities_at_the_temperature(make_dataset, make_model):
    model, prompt, count = make_model("gpt2", make_dataset()), [10, 11, 12], 4000
    prompts, draws = torch.tensor([prompt] * count), torch.rand(count, 1, generator=torch.Generator().manual_seed(0))
    limits = torch.ones(count, 1, dtype=torch.long)
    tokens = decode(model, prompts, limits, torch.tensor([NOTHING]), prompts, draws, temperature=2).tokens[:, 0]
    expected = (next_logits(model, prompt, []).double() / 2).softmax(0) * count
    assert chisquare(torch.bincount(tokens, minlength=len(expected)), expected).pvalue > 0.001


def test_a_sample_depends_on_the_seed_but_not_on_batch_or_limit(make_dataset, make_model):
    dataset = make_dataset("combined")
    model = make_model("llama", dataset)
    whole = recall_events(model, dataset, "sampled", seed=1).sequences
    assert recall_events(model, dataset, "sampled", seed=1, limit=10, batch_size=3).sequences == whole[:10]
    assert recall_events(model, dataset, "sampled", seed=2).sequences != whole


def test_decoding_halves_its_batch_when_memory_runs_out(make_dataset, make_model):
    dataset = make_dataset()
    model, sizes = make_model("gpt2", dataset), []
    roomy = recall_events(model, dataset, "sampled")

    def cramped(_module, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 7:
            raise torch.OutOfMemoryError

    model.lm_head.register_forward_pre_hook(cramped)
    pd.testing.assert_frame_equal(recall_events(model, dataset, "sampled").events, roomy.events)
    assert sizes[:3] == [24, 12, 6]


def test_spare_ids_of_a_published_vocabulary_are_intrusions(make_dataset, make_model):
    dataset = make_dataset()
    events = recall_events(make_model("gpt2", dataset, vocabulary=500), dataset).events
    assert (events[events.trial_type == "recall"]["item"] == "<unk>").mean() > 0.5


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in FROM_SCRATCH),
        ("llama", {"key_value_heads": 1}),
        ("variant", {"view": "bidirectional"}),
        ("variant", {"positions": "learned"}),
        ("mamba", None),  # as a user would add it: its cache is a state, not keys and values
    ],
)
def test_decoding_through_the_cache_equals_uncached_passes(make_dataset, make_model, family, changes):
    dataset = make_dataset("combined")
    model = small_causal(family) if changes is None else make_model(family, dataset, **changes)
    prompts, steps = torch.tensor(next(dataset.test_blocks()).probes[0].prompt[:3]).long(), 5
    logits, fed = [], []

    def watch(_module, _arguments, inputs, output):
        fed.append(inputs.get("decoder_input_ids", inputs.get("input_ids")).shape[1])
        logits.append(output.logits[:, -1])

    with model.register_forward_hook(watch, with_kwargs=True):
        tokens = decode(model, prompts, torch.full((3, 1), steps), torch.tensor([NOTHING]), prompts).tokens
    assert fed[1:] == [1] * (steps - 1)
    for row, (prompt, response) in enumerate(zip(prompts.tolist(), tokens.tolist(), strict=True)):
        for step in range(steps):
            expected = next_logits(model, prompt, response[:step])
            torch.testing.assert_close(logits[step][row], expected, atol=1e-4, rtol=1e-4)
            assert response[step] == expected.argmax()
