"""A user's program, written against the docs of version 0.1.0. It imports only what they name, and must keep working.

Results may gain columns, files and fields, so each check asks only for those that were documented.
"""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import lim
from lim.config.training import DataSettings
from lim.models.scratch import load_checkpoint
from lim.plots.style import Drawing, band, colours, label, panels
from lim.registry import DECODER_ONLY, FAMILIES, TASKS
from lim.tasks.trials import Examples, Probe, Segment, any_order, joined
from lim.tasks.vocabulary import END, START, STOP

ROOT = str(Path(lim.__file__).parents[1])
LOADING = {"dtype": "float32", "device": "cpu", "revision": None, "trust_remote_code": False}
LOADING_FLAGS = "--dtype float32 --device cpu --trust-remote-code"
CURVES = {"spc": "position p low high n", "pfr": "position p low high n", "crp": "lag actual possible p low high"}
EVENTS = "subject list trial_type position item"
RETRIEVAL = "task context_length remedy position n accuracy low high log_p cut items"
SINKS = "layer head alpha share_above"
PROFILE = "model text layer position mean variance low high words score window_size windows converged median_error"
CONFIG = """\
preset: smoke
models: {mine: {family: llama, layers: 3, width: 16, heads: 2}}
experiments: {own: {models: [mine, rnn], tasks: [free_recall], training: {steps: 2}, ablate: false}}
run: [own]
profiles: {models: []}
"""


def assert_columns(table, names):
    assert set(names.split()) <= set(table.columns)


def assert_tables(result, out, files):
    """Each table is a field of the result, and a file of the same name with as many rows."""
    for file, columns in files.items():
        table = getattr(result, file.partition(".")[0])
        stored = (pd.read_csv if file.endswith(".csv") else pd.read_parquet)(out / file)
        assert len(stored) == len(table) > 0, file
        assert_columns(table, columns)
        assert_columns(stored, columns)


def assert_files(folder, names):
    assert [name for name in names.split() if not (folder / name).is_file()] == []


@pytest.fixture
def command(monkeypatch, tmp_path, capsys):
    """The `lim` command, but in this process, which saves importing torch each time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def run(*parts):
        words = [word for part in parts for word in (part.split() if isinstance(part, str) else [str(part)])]
        monkeypatch.setattr(sys, "argv", ["lim", *words])
        runpy.run_module("lim", run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def loaded(toy_folder, request):
    """A loaded model, which lim must leave as it was. It is in training mode, unless the test says otherwise."""
    training = getattr(request, "param", "training") == "training"
    model = AutoModelForCausalLM.from_pretrained(toy_folder).train(training)
    weights = {name: weight.clone() for name, weight in model.state_dict().items()}
    yield {"model": model, "tokenizer": AutoTokenizer.from_pretrained(toy_folder)}
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)
    assert model.training == training and all(weight.requires_grad for weight in model.parameters())


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "tale.txt").write_text("The old ferry left at dawn, and nobody on the quay saw it go. " * 3)
    return path


@pytest.fixture
def questions(tmp_path):
    record = {"question": "Who rows?", "answers": ["Ann"], "ctxs": [{"title": "A", "text": "Ann.", "isgold": True}]}
    (tmp_path / "questions.jsonl").write_text(json.dumps(record) + "\n")
    (tmp_path / "passages.txt").write_text("It rains.\n\nBob sleeps.\n\nFish swim.\n")
    return {"data": tmp_path / "questions.jsonl", "distractors": tmp_path / "passages.txt"}


def test_measure(tmp_path, command):
    rows = [(1, 1, "study", place, item) for place, item in enumerate("ABCDE", 1)]
    rows += [(1, 1, "recall", place, item) for place, item in enumerate("CAD", 1)]
    events = pd.DataFrame(rows, columns=EVENTS.split())
    curves = lim.measure(events, out=tmp_path / "api")
    counts = {"counts": "subjects lists correct repeats intrusions interval"}
    assert_tables(curves, tmp_path / "api", {f"{name}.csv": columns for name, columns in (CURVES | counts).items()})
    assert (curves.spc["p"].tolist(), curves.pfr["p"].tolist()) == ([1, 0, 1, 1, 0], [0, 0, 1, 0, 0])
    assert curves.crp.set_index("lag").loc[[-2, 3, 1], ["actual", "possible"]].to_numpy().tolist() == [
        [1, 1],
        [1, 1],
        [0, 2],
    ]

    events.to_csv("events.csv", index=False)
    pd.testing.assert_frame_equal(lim.measure("events.csv").spc, curves.spc)
    command("measure events.csv --out curves")
    assert (tmp_path / "curves/crp.csv").read_text() == (tmp_path / "api/crp.csv").read_text()


def test_bad_input_raises_lim_error(toy_folder, command):
    with pytest.raises(lim.LimError):
        lim.measure(pd.DataFrame({"subject": [1]}))
    with pytest.raises(lim.LimError):
        lim.retrieve(toy_folder, trials=0)
    with pytest.raises(SystemExit, match="revision"):
        command("recall", toy_folder, "--out out --revision main")


def test_sinks(loaded, toy_folder, text, tmp_path, command):
    found = lim.sinks(text=text, length=16, samples=2, threshold=0.5, out=tmp_path / "api", **loaded)
    files = {"samples.parquet": "sample layer head alpha", "attention.parquet": "layer head query key weight"}
    assert_tables(found, tmp_path / "api", {"sinks.csv": SINKS, **files})
    assert (len(found.sinks), found.sinks["layer"].min(), found.sinks["head"].min()) == (8, 1, 1)
    pd.testing.assert_frame_equal(lim.sinks(toy_folder, text, length=16, samples=2, **LOADING).sinks, found.sinks)

    command("sinks", toy_folder, text, "--out sinks --length 16 --samples 2 --threshold 0.5", LOADING_FLAGS)
    assert pd.read_csv("sinks/sinks.csv")["alpha"].tolist() == pytest.approx(found.sinks["alpha"].tolist())


@pytest.mark.parametrize("loaded", ["evaluation"], indirect=True)
def test_profile(loaded, toy_folder, text, tmp_path, command):
    settings = {"window": 3, "max_windows": 4, "baseline": "mean", "rule": "captum", "steps": 3, "tolerance": 0.1}
    settings |= {"score": "l2", "engine": "auto"}
    switches = {"leading_space": True, "scramble": True, "patching": True, "word_classes": False}
    result = lim.profile(texts=text, out=tmp_path / "api", **settings, **switches, **loaded)
    files = {
        "conductance.parquet": "text window layer token position word_index word signed absolute l2",
        "windows.parquet": "text window target_id delta nodes completeness_error converged finite",
        "patching.parquet": "text window layer position word_index word effect",
        "profile.csv": f"{PROFILE} left_out",
    }
    assert_tables(result, tmp_path / "api", files)
    assert_files(tmp_path / "api", "layer_profiles.png primacy_recency.png profile_heatmaps.png patching.png")
    assert result.windows.groupby("text")["window"].agg(list).tolist() == [[0, 1, 2, 3]] * 2

    settings |= {"engine": "captum"}
    reference = lim.profile(toy_folder, [text], leading_space=True, **settings, **LOADING).profile["mean"].tolist()
    assert result.profile.query("text == 'tale'")["mean"].tolist() == pytest.approx(reference, abs=1e-4)

    flags = [f"--{name.replace('_', '-')} {value}" for name, value in settings.items()]
    command("profile", toy_folder, tmp_path, "--out profile --leading-space", *flags, LOADING_FLAGS)
    assert pd.read_csv("profile/profile.csv")["mean"].tolist() == pytest.approx(reference, abs=1e-4)
    with pytest.raises(SystemExit, match=r"absent\.txt"):  # the switches parse
        command("profile", toy_folder, "absent.txt --out other --scramble --patching --word-classes")


def test_recall(loaded, toy_folder, tmp_path, command):
    settings = {"tasks": ["free_recall", "running_span", "completion"], "list_length": 7, "shots": 1, "trials": 1}
    result = lim.recall(out=tmp_path / "api", seed=3, **settings, **loaded)
    files = {"events.parquet": EVENTS, "replies.csv": "", "counts.csv": ""}
    assert_tables(result, tmp_path / "api", files | {f"{name}.csv": columns for name, columns in CURVES.items()})
    assert len(lim.measure(result.events).counts) == 3

    flags = "--out recall --tasks free_recall running_span completion --list-length 7 --shots 1 --trials 1 --seed 3"
    command("recall", toy_folder, flags, LOADING_FLAGS)
    pd.testing.assert_frame_equal(*(pd.read_parquet(f"{out}/events.parquet") for out in ("recall", "api")))


def test_retrieve(loaded, toy_folder, questions, tmp_path, command):
    settings = {"positions": 3, "trials": 2, "max_new_tokens": 4, "seed": 1, "remedy_trials": 1, "reorder_top": 2}
    settings |= {"ablation_mode": "head", "ablation_rate": 0.5}
    lists = {"tasks": ["key_value", "needle"], "items": [4], "remedies": ["all"], "rotary_ratios": [1.1, 1.5]}
    result = lim.retrieve(out=tmp_path / "api", **settings, **lists, **loaded)
    files = {"retrieval.csv": RETRIEVAL, "shapes.csv": "", "remedies.csv": "", "answers.parquet": ""}
    assert_tables(result, tmp_path / "api", files)
    assert {"none", "reorder"} <= set(result.retrieval["remedy"])
    assert result.summary and all(isinstance(sentence, str) for sentence in result.summary)

    flags = [f"--{name.replace('_', '-')} {value}" for name, value in settings.items()]
    flags += [f"--{name.replace('_', '-')} {' '.join(map(str, values))}" for name, values in lists.items()]
    command("retrieve", toy_folder, "--out retrieval", *flags, LOADING_FLAGS)
    pd.testing.assert_frame_equal(*(pd.read_csv(f"{out}/retrieval.csv") for out in ("retrieval", "api")))

    small = {"positions": 2, "trials": 1, "max_new_tokens": 2, **LOADING}
    assert lim.retrieve(toy_folder, items=[3], **questions, **small).retrieval["position"].tolist() == [1, 3]
    assert lim.retrieve(toy_folder, tasks=["key_value"], halvings=1, **small).retrieval["context_length"].nunique() == 2


def test_audit(loaded, toy_folder, text, questions, tmp_path, command):
    parts = {
        "retrieval": {"lengths": [160], "positions": 2, "trials": 1, "max_new_tokens": 2, "remedies": ["reorder"]},
        "recall": {"trials": 1, "list_length": 7, "shots": 0},
        "sinks": {"length": 16, "samples": 1, "threshold": 0.8},
        "profile": {"window": 3, "max_windows": 3, "steps": 2},
    }
    result = lim.audit(texts=[text], **parts, **loaded)
    fields = {"retrieval": RETRIEVAL, "events": EVENTS, "sinks": SINKS, "profile": PROFILE, **CURVES}
    for name in (*fields, "shapes", "remedies", "answers", "replies", "counts"):
        assert_columns(getattr(result, name), f"model {fields.get(name, '')}")
    assert list(result.summary) == list(result.retrieval["model"].unique())

    other = shutil.copytree(toy_folder, tmp_path / "other")
    assert len(lim.audit([toy_folder, other], **parts, **LOADING, out=tmp_path / "api").summary) == 2
    flags = "--items 3 --positions 2 --trials 1 --max-new-tokens 2 --remedies reorder --remedy-trials 1 --seed 1"
    own = "--recall-trials 1 --samples 1 --max-windows 10 --data questions.jsonl --distractors passages.txt"
    command("audit", toy_folder, "--out audit --texts", text, flags, own, LOADING_FLAGS)
    for out in ("api", "audit"):
        assert_files(tmp_path / out, "report.html tables/retrieval.csv tables/sinks.csv figures/retrieval.png")


@pytest.mark.workflow
def test_a_checkpoint_from_the_workflow_loads(tmp_path, command):
    (tmp_path / "mine.yaml").write_text(CONFIG)
    plan = command("plan --configfile mine.yaml --config seeds=[2] --cores 2 --jobs")
    assert "results/runs/" in plan
    assert "study-memory" in command("plan --preset study --part memory")

    run = [sys.executable, "-P", "-m", "lim", "run", "all", "--until", "train", "--configfile", "mine.yaml"]
    done = subprocess.run([*run, "--cores", "1"], capture_output=True, text=True, env=os.environ | {"PYTHONPATH": ROOT})
    assert done.returncode == 0, done.stderr[-3000:]
    folders = [file.parent for file in (tmp_path / "results/runs").rglob("training.json")]
    models = {load_checkpoint(folder).config.model_type: folder for folder in folders}
    assert len(models) == 2
    assert_columns(pd.read_csv(models["llama"] / "loss.csv"), "step loss floor gap")
    ids = AutoTokenizer.from_pretrained(models["llama"])("<SoS> <EoS>", return_tensors="pt").input_ids
    theirs, ours = AutoModelForCausalLM.from_pretrained(models["llama"]), load_checkpoint(str(models["llama"]))
    assert ids.shape == (1, 2)
    torch.testing.assert_close(ours(ids).logits, theirs(ids).logits)


def test_the_names_that_a_new_task_uses():
    data, lists = DataSettings(list_length=4), np.arange(20, 28).reshape(2, 4)
    asked = np.broadcast_to(np.arange(data.list_length) < 2, lists.shape)
    segment = Segment("half", cue=np.zeros(len(lists), dtype=int), asked=asked, longest=2, closer=END)
    probe = Probe(joined(START, lists, STOP), (segment,))
    examples = any_order(probe, lists, data.ordered_share, np.random.default_rng(0))
    assert isinstance(examples, Examples)
    assert examples.prompt[0].tolist() == [START, 20, 21, 22, 23, STOP]
    assert examples.response[0].tolist() in ([20, 21, END], [21, 20, END])
    assert TASKS["free_recall"] == "lim.tasks.free_recall"
    assert {"gpt2", "llama"} <= set(DECODER_ONLY) < set(FAMILIES)


def test_the_names_that_a_new_figure_uses():
    rows = pd.DataFrame({"x": [1, 2], "p": [0.2, 0.8], "low": [0.1, 0.7], "high": [0.3, 0.9]})
    figure, ((axes,),) = panels("Where recall begins", 1, 1)
    band(axes, rows, "x", "p", color=colours(["gpt2"])["gpt2"], label="gpt2")
    label(axes, "Exact probabilities", "Serial position", "P(first recall)")
    assert Drawing(figure, rows, "Bands are 95% intervals.").figure is figure
    assert (axes.get_xlabel(), list(axes.lines[0].get_ydata())) == ("Serial position", [0.2, 0.8])
