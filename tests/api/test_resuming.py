"""An interrupted command, repeated."""

import shutil
import subprocess
import sys

import pandas as pd
import pytest
from tokenizers import normalizers

import lim
from lim.cli.main import main
from lim.instruments.retrieval import run as retrieval
from lim.models.toy import toy_tokenizer
from lim.store.code import code
from lim.store.paths import PACKAGE
from tests.support.small_causal import small_causal

SIZE = {"tasks": "needle", "items": 3, "trials": 4, "max_new_tokens": 2}
FLAGS = ["--tasks", "needle", "--items", "3", "--trials", "4", "--max-new-tokens", "2"]
pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def model(tmp_path):
    small_causal("gpt2").save_pretrained(tmp_path / "model")
    toy_tokenizer().save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def out(model, tmp_path, monkeypatch):
    """The folder of a run that was interrupted after two of its four trials."""
    trial = retrieval._Asker._ask

    def interrupted(loaded, asked, *rest):
        if asked.trial == 3:
            raise KeyboardInterrupt
        return trial(loaded, asked, *rest)

    monkeypatch.setattr("lim.instruments.findings.Findings.draw", lambda *_: [])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(retrieval._Asker, "_ask", interrupted)
        lim.retrieve(model, out=tmp_path / "out", **SIZE)
    assert len(list((tmp_path / "out" / ".unfinished").rglob("*.zip"))) == 2
    return tmp_path / "out"


@pytest.fixture
def asked(out, monkeypatch):
    """The trials that are put to the model after the interruption."""
    trial, numbers = retrieval._Asker._ask, []
    monkeypatch.setattr(
        retrieval._Asker, "_ask", lambda *arguments: numbers.append(arguments[1].trial) or trial(*arguments)
    )
    return numbers


def test_with_nothing_changed_it_resumes(model, out, asked):
    resumed = lim.retrieve(model, out=out, **SIZE).answers
    assert asked == [3, 4]
    assert not (out / ".unfinished").exists()
    pd.testing.assert_frame_equal(resumed, lim.retrieve(model, **SIZE).answers, check_exact=True)


def change_one_bias(folder):
    model = small_causal("gpt2")
    model.transformer.ln_f.bias[7] += 1
    model.save_pretrained(folder)


def change_the_normaliser(folder):
    tokenizer = toy_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.save_pretrained(folder)


@pytest.mark.parametrize("change", [change_one_bias, change_the_normaliser])
def test_with_another_model_it_is_as_a_fresh_run(model, out, change):
    before = lim.retrieve(model, **SIZE).answers
    change(model)
    repeated = lim.retrieve(model, out=out, **SIZE).answers
    pd.testing.assert_frame_equal(repeated, lim.retrieve(model, **SIZE).answers, check_exact=True)
    assert (repeated["log_p"] != before["log_p"]).all()


def test_the_key_covers_the_code_of_the_settings(model, story, monkeypatch):
    reached = []
    monkeypatch.setattr("lim.instruments.base.code", lambda *roots: reached.extend(roots) or code(*roots))
    lim.profile(model, story, window=3, max_windows=3, steps=2)
    assert "lim.config.profiles.ConductanceSettings" in reached


def test_with_other_code_it_is_as_a_fresh_run(model, out, tmp_path):
    edited = shutil.copytree(PACKAGE, tmp_path / "edited" / "lim") / "backends" / "answers.py"
    source = edited.read_text()
    assert "log_p = float(" in source
    edited.write_text(source.replace("log_p = float(", "log_p = 2 * float("))
    subprocess.run(
        [sys.executable, "-m", "lim", "retrieve", model, "--out", out, *FLAGS], cwd=edited.parents[2], check=True
    )
    expected = 2 * lim.retrieve(model, **SIZE).answers["log_p"]
    assert pd.read_parquet(out / "answers.parquet")["log_p"].tolist() == pytest.approx(expected.tolist(), abs=1e-3)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data.replace(b'"log_p": -', b'"log_p":  ')],
    ids=["emptied", "truncated", "altered"],
)
@pytest.mark.filterwarnings("always::UserWarning")
def test_a_damaged_piece_is_named_set_aside_and_made_again(model, out, asked, damage, capsys):
    (piece,) = out.rglob("*-2.zip")
    piece.write_bytes(damaged := damage(piece.read_bytes()))
    main(["retrieve", str(model), "--out", str(out), *FLAGS])
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "damaged" in line)
    (kept,) = out.rglob("*.zip")
    assert line == f"lim: {piece}: damaged; it is set aside as {kept}, and made again"
    assert kept.read_bytes() == damaged
    assert asked == [2, 3, 4]
    pd.testing.assert_frame_equal(pd.read_parquet(out / "answers.parquet"), lim.retrieve(model, **SIZE).answers)
