"""Stored runs are found by their paths, so no release may move them."""

import json
from pathlib import Path

import pytest

from lim.config.base import Settings
from lim.config.load import load_config
from lim.config.profiles import RuleSettings
from lim.config.training import ShapeSettings, TrainingSettings
from lim.plan.graph import Plan

RELEASED = json.loads(Path(__file__).with_name("released.json").read_text())


def settings_classes(parent=Settings):
    return {
        name: found
        for child in parent.__subclasses__()
        for name, found in {child.__name__: child, **settings_classes(child)}.items()
    }


def test_known_settings_keep_their_paths():
    planned = {node.folder.as_posix() for node in Plan(load_config(RELEASED["config"])).nodes()}
    assert set(RELEASED["paths"]) <= planned


@pytest.mark.parametrize("name", RELEASED["defaults"])
def test_a_default_never_changes(name):
    """Digests leave defaults out, so a changed one would give a stored run's path to other settings."""
    fields = settings_classes()[name].model_fields
    assert (
        json.loads(json.dumps({key: fields[key].default for key in RELEASED["defaults"][name]}))
        == RELEASED["defaults"][name]
    )


def test_what_an_unset_key_stands_for_never_changes():
    assert [RuleSettings(rule=rule).intervals for rule in ("adaptive", "captum")] == [64, 50]
    assert ShapeSettings(family="gpt2", width=10).hidden == 40
    assert TrainingSettings(epochs=3, batch_size=8).total_steps(100) == 38
