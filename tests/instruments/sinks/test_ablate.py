from dataclasses import replace
from functools import partial

import pytest
import torch
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

from lim.backends.attention import visited_attention
from lim.instruments.sinks.ablate import Ablation, ablated
from tests.support.small_causal import random_ids, small_causal, state_of

HEADS = ((1, 2), (3, 1), (3, 4))
ABLATIONS = [
    Ablation("column", HEADS),
    Ablation("column", HEADS, renormalise=True),
    Ablation("column", HEADS, token=4),
    Ablation("column", HEADS, token=8),  # a token that arrives during decoding
    Ablation("head", HEADS),
    Ablation("layer", HEADS),
    Ablation("matched_mass", HEADS),
    Ablation("matched_mass", HEADS, renormalise=True),
]
close = partial(torch.testing.assert_close, atol=2e-4, rtol=1e-4)


def plain_attention(module, layer, ablation, hidden_states, position_embeddings=None, **_):
    """GPT-2's or Llama's attention for one sequence, a query and a head at a time."""
    length = hidden_states.shape[1]
    gpt2 = position_embeddings is None
    if gpt2:
        parts = module.c_attn(hidden_states).chunk(3, dim=-1)
    else:
        parts = [project(hidden_states) for project in (module.q_proj, module.k_proj, module.v_proj)]
    q, k, v = (part.view(1, length, -1, 8).transpose(1, 2) for part in parts)
    if not gpt2:
        q, k = apply_rotary_pos_emb(q, k, *position_embeddings)
    shared = 4 // k.shape[1]
    mode = ablation.mode if any(layer == chosen for chosen, _ in ablation.heads) else None
    column, mixed = ablation.token - 1, torch.zeros(1, length, 4, 8)
    for query in range(length):
        rows = [(k[0, h // shared, : query + 1] @ q[0, h, query] / 8**0.5).softmax(0) for h in range(4)]
        wanted, elsewhere = sum(row[0] for row in rows), sum(row[1:].sum() for row in rows)
        for head, row in enumerate(rows):
            if mode == "column" and column <= query:
                row[column] = 0
            if mode == "matched_mass":
                row[1:] *= max(0, 1 - wanted / elsewhere)
            if mode == "head" and (layer, head + 1) in ablation.heads:
                continue
            if ablation.renormalise and row.sum() > 0:
                row /= row.sum()
            mixed[0, query, head] = row @ v[0, head // shared, : query + 1]
    output = (module.c_proj if gpt2 else module.o_proj)(mixed.flatten(2))
    return (torch.zeros_like(output) if mode == "layer" else output), None


def reference_logits(family, ablation, ids):
    model = small_causal(family)
    modules = [b.attn for b in model.transformer.h] if family == "gpt2" else [b.self_attn for b in model.model.layers]
    for layer, module in enumerate(modules, 1):
        module.forward = partial(plain_attention, module, layer, ablation)
    return torch.cat([model(row[None], use_cache=False).logits for row in ids])


def stepwise_logits(model, ids, prompt=5):
    results = [model(ids[:, :prompt], use_cache=True)]
    for step in range(prompt, ids.shape[1]):
        results.append(model(ids[:, step : step + 1], cache=results[-1].cache, use_cache=True))
    return torch.cat([result.logits for result in results], dim=1)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("ablation", ABLATIONS, ids=lambda a: f"{a.mode}-{a.token}-{a.renormalise}")
def test_each_mode_equals_a_plain_reference_with_and_without_a_cache(family, ablation):
    model, ids = small_causal(family), random_ids(2, 10)
    expected = reference_logits(family, ablation, ids)
    assert (expected - model(ids).logits).abs().max() > 0.05
    with ablated(model, ablation):
        close(model(ids, use_cache=False).logits, expected)
        close(stepwise_logits(model, ids), expected)


@pytest.mark.parametrize("family", ["gpt2", "gpt_neo", "llama", "bloom", "opt"])
@pytest.mark.parametrize("mode", ["column", "head", "layer", "matched_mass"])
def test_an_ablation_of_nothing_leaves_the_logits_unchanged(family, mode):
    model, ids = small_causal(family), random_ids(2, 8)
    expected = model(ids).logits
    for nothing in (Ablation(mode, ()), Ablation(mode, HEADS, rate=0)):
        with ablated(model, nothing) as mass:
            close(model(ids).logits, expected)
        assert mass.removed == 0


@pytest.mark.parametrize("family", ["gpt2", "mistral"])  # Mistral's cache forgets the first token
@pytest.mark.parametrize("mode", ["column", "head", "layer", "matched_mass"])
@pytest.mark.parametrize("rate", [0.5, 1])
def test_neither_cache_nor_batch_nor_padding_changes_a_trial(family, mode, rate):
    model, ids = small_causal(family), random_ids(3, 10)
    padded = torch.cat([torch.zeros(3, 2, dtype=torch.long), ids], dim=1)
    real = (torch.arange(12) >= 2).long().expand(3, -1)
    with ablated(model, Ablation(mode, HEADS, rate=rate)):
        alone = torch.cat([model(row[None], use_cache=False).logits for row in ids])
        close(stepwise_logits(model, ids), alone)
        close(model(padded, attention_mask=real, position_ids=(real.cumsum(1) - 1) * real).logits[:, 2:], alone)


def test_the_rate_is_the_share_dropped_and_the_seed_decides_which():
    model, ids = small_causal("gpt2"), random_ids(40, 30)
    ablation, logits = Ablation("head", tuple((2, head) for head in range(1, 5)), rate=0.3), []
    for seed in (0, 0, 1):
        with ablated(model, replace(ablation, seed=seed)) as mass:
            logits.append(model(ids).logits)
        assert mass.removed / mass.rows == pytest.approx(0.3, abs=0.025)
    assert torch.equal(logits[0], logits[1])
    assert not torch.allclose(logits[0], logits[2])


def test_the_account_of_mass_agrees_with_the_weights():
    model, ids = small_causal("gpt2", attn_implementation="eager"), random_ids(2, 12)
    first = model(ids, output_attentions=True).attentions[0][..., 0].sum(1)  # [sample, query], over 4 heads
    with ablated(model, Ablation("column", ((1, 1),))) as column:
        model(ids)
    with ablated(model, Ablation("matched_mass", ((1, 1),))) as control:
        model(ids)
    assert column.rows == 2 * 4 * 12
    assert column.removed == pytest.approx(first.sum().item()) == pytest.approx(control.wanted)
    assert control.removed == pytest.approx(torch.minimum(first, 4 - first).sum().item(), rel=1e-5)


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_hooks_clean_up_after_a_failure_inside_attention(failure):
    model, ids = small_causal("llama"), random_ids(1, 6)
    before, expected = state_of(model), model(ids).logits

    def fail(layer, weights):
        raise failure

    with pytest.raises(failure), ablated(model, Ablation("layer", HEADS)), visited_attention(model, fail):
        model(ids)
    assert state_of(model) == before
    assert torch.equal(model(ids).logits, expected)
    assert torch.zeros(2).softmax(0).tolist() == [0.5, 0.5]
