import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import lim
from lim.cli.main import main
from lim.config.training import ShapeSettings
from lim.instruments.sinks.mask import choose_heads
from lim.instruments.sinks.run import measure_sinks
from lim.models.scratch.build import build_model, save_checkpoint
from lim.models.toy import toy_tokenizer
from lim.store.paths import WORKFLOW
from lim.tasks.vocabulary import Vocabulary
from lim.texts.words import DEFAULT_TEXTS
from tests.support.small_causal import random_ids, small_causal, state_of


def eager_weights(family, sequence):
    """[layer, head, query, key], as transformers itself reports them."""
    model = small_causal(family, attn_implementation="eager")
    return torch.cat(model(torch.tensor([sequence]), output_attentions=True).attentions).numpy()


@pytest.mark.parametrize("family", ["gpt2", "gpt_neo", "gpt_neox", "llama", "mistral", "phi", "bloom", "falcon", "opt"])
def test_alpha_equals_eager_attention_one_sequence_at_a_time(family):
    sequences = [row[:length] for row, length in zip(random_ids(3, 70).tolist(), (9, 70, 5), strict=True)]
    result = measure_sinks(small_causal(family), sequences, [4, 7, 5])

    weights = [eager_weights(family, sequence) for sequence in sequences]
    alpha = np.array([w[..., 0].mean(-1).ravel() for w in weights])
    prompt = [w[:, :, :n, 0].mean(-1).ravel() for w, n in zip(weights, (4, 7, 5), strict=True)]
    share = [w[:, :, :64, 0].mean(-1).ravel() > 0.3 for w in weights]
    np.testing.assert_allclose(result.samples["alpha"], alpha.ravel(), atol=1e-5)
    np.testing.assert_allclose(result.sinks["alpha"], alpha.mean(0), atol=1e-5)
    np.testing.assert_allclose(result.sinks["alpha_prompt"], np.mean(prompt, 0), atol=1e-5)
    np.testing.assert_allclose(result.sinks["share_above"], np.mean(share, 0))

    layer, head = np.unravel_index(alpha.mean(0).argmax(), (3, 4))
    strongest = result.attention.head(70 * 70)
    assert set(zip(strongest["layer"], strongest["head"], strict=True)) == {(layer + 1, head + 1)}
    mean = np.mean([w[layer, head, 6, :7] for w in weights[:2]], 0)  # the third sequence has no seventh token
    np.testing.assert_allclose(strongest.query("query == 7 and key <= 7")["weight"], mean, atol=1e-4)


def test_a_fused_model_is_measured_causally_and_left_as_it_was(tmp_path):
    model = small_causal("llama").train().requires_grad_(True)
    before = state_of(model)
    (tmp_path / "text.txt").write_text("One fish, two fish. " * 3)
    result = lim.sinks(model, tmp_path / "text.txt", tokenizer=toy_tokenizer(), length=16)
    assert before[0] == "sdpa"
    assert state_of(model) == before
    assert result.samples["sample"].max() == 60 // 16
    assert (result.attention.query("key > query")["weight"] == 0).all()
    np.testing.assert_allclose(result.attention.groupby(["layer", "head", "query"])["weight"].sum(), 1, atol=1e-5)


def test_a_model_without_attention_is_refused():
    with pytest.raises(lim.LimError, match="mamba has no attention"):
        measure_sinks(small_causal("mamba"), [[1, 2, 3]])


def test_the_command_writes_tables_and_heatmaps_or_nothing(tmp_path, capsys):
    small_causal("gpt2").save_pretrained(tmp_path / "model")
    toy_tokenizer().save_pretrained(tmp_path / "model")
    (tmp_path / "text.txt").write_text("Red fish, blue fish. " * 4)
    words = ["sinks", str(tmp_path / "model"), str(tmp_path / "text.txt"), "--out", str(tmp_path / "out")]
    for length, cause in [("100", "84 tokens, fewer than one sample of 100"), ("2000", "2000 tokens .* 1024")]:
        with pytest.raises(SystemExit, match=cause):
            main([*words, "--length", length])
    assert not (tmp_path / "out").exists()

    main([*words, "--length", "8", "--samples", "2"])
    chunks = np.reshape(toy_tokenizer()("Red fish, blue f")["input_ids"], (2, 8)).tolist()
    expected = np.mean([eager_weights("gpt2", chunk)[..., 0].mean(-1).ravel() for chunk in chunks], 0)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out" / "sinks.csv")["alpha"], expected, atol=1e-5)
    assert (tmp_path / "out" / "sinks.png").is_file()
    assert "No head is an attention sink at 0.8" in capsys.readouterr().out


def test_the_threshold_is_never_lowered():
    rows = [{"layer": 1, "head": head, "alpha": alpha} for head, alpha in enumerate([0.2, 0.8, 0.7], 1)]
    passed, none = choose_heads(rows, 0.7, strongest=2), choose_heads(rows, 0.8, strongest=2)
    assert (passed.found, passed.heads) == (True, ((1, 2),))
    assert (none.found, none.threshold, none.heads, none.alpha) == (False, 0.8, ((1, 2), (1, 3)), (0.8, 0.7))


def test_the_mask_script_imports_nothing_heavy():
    script = WORKFLOW / "workflow" / "scripts" / "mask.py"
    code = f"import json, runpy, sys; runpy.run_path({str(script)!r}); print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"torch", "pandas", "numpy"} & set(loaded)


@pytest.mark.pretrained
@pytest.mark.usefixtures("gpt2")
def test_gpt2_has_its_known_sinks(shared_data):
    heads = lim.sinks("gpt2", shared_data / "texts" / "gift_of_the_magi.txt", samples=20).sinks
    passed = heads[heads["alpha"] > 0.8]
    assert heads["share_above"].mean() == pytest.approx(0.72, abs=0.02)
    assert len(passed) == pytest.approx(20, abs=2)
    assert passed["layer"].nunique() == pytest.approx(8, abs=1)


def test_a_text_that_the_tokenizer_does_not_know_is_warned_of(tmp_path):
    save_checkpoint(build_model(ShapeSettings(family="gpt2", width=8), 10, 64), Vocabulary(("a", "b"), 1), tmp_path)
    with pytest.warns(UserWarning, match="of its tokens are unknown"):
        lim.sinks(tmp_path, DEFAULT_TEXTS[0], samples=1)
