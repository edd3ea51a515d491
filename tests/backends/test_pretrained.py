"""Loading models, and refusing those that cannot be used."""

import json
import shutil

import pytest
import torch
from huggingface_hub import errors

from lim.backends import hub
from lim.backends.local import load_pretrained
from lim.errors import LimError
from lim.models.toy import toy_model


@pytest.fixture
def folder(toy_folder, tmp_path):
    return shutil.copytree(toy_folder, tmp_path / "model")


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def test_weights_saved_in_bfloat16_compute_in_float32(folder):
    toy_model().bfloat16().save_pretrained(folder)
    loaded = load_pretrained(folder, device="cpu")
    assert (loaded.model.dtype, loaded.facts()["dtype"]) == (torch.float32, "float32")
    assert load_pretrained(folder, dtype="bfloat16", device="cpu").model.dtype == torch.bfloat16


def test_a_models_own_code_needs_the_flag(folder):
    (folder / "own.py").write_text("raise SystemExit('this ran')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.Config"})
    with pytest.raises(LimError, match="--trust-remote-code"):
        load_pretrained(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").write_text('{"model_type": "bert"}'), "not a decoder-only"),
        (lambda folder: (folder / "config.json").write_text('{"model_type": "t5"}'), "not a decoder-only"),
        (lambda folder: (folder / "config.json").write_text("{"), "cannot be loaded"),
        (lambda folder: (folder / "model.safetensors").write_text("cut short"), "cannot be loaded"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no complete weights"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda folder: edit_config(folder, n_layer=5), "lacks 12 of"),
    ],
)
def test_an_unusable_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(LimError, match=message):
        load_pretrained(folder)


@pytest.mark.parametrize(
    ("kind", "message"),
    [(errors.GatedRepoError, "gated.*HF_TOKEN"), (errors.RepositoryNotFoundError, "neither a folder nor a model")],
)
def test_the_hubs_refusals_say_what_to_do(kind, message, monkeypatch):
    def refuse(*_, **__):
        raise kind.__new__(kind)

    monkeypatch.setattr(hub, "snapshot_download", refuse)
    with pytest.raises(LimError, match=message):
        hub.model_folder("someone/some-model")
