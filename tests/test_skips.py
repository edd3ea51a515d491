"""A fault in lim must not pass for a missing network."""

from subprocess import CompletedProcess
from unittest.mock import Mock

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from lim.errors import LimError
from tests.support import downloads


@pytest.mark.parametrize("on_offer", [downloads.gpt2_is_on_offer, downloads.tagger_is_on_offer])
@pytest.mark.parametrize(("online", "outcome"), [(True, LimError), (False, pytest.skip.Exception)])
def test_a_refusal_is_a_skip_only_offline(on_offer, online, outcome, monkeypatch):
    monkeypatch.setattr(downloads, "hf_hub_download", Mock(side_effect=None if online else LocalEntryNotFoundError("")))
    monkeypatch.setattr(downloads.subprocess, "run", Mock(return_value=CompletedProcess([], int(not online))))
    with (
        pytest.raises((LimError, pytest.skip.Exception), match="refused") as raised,
        downloads.skipped_unless(on_offer),
    ):
        raise LimError("refused")
    assert raised.type is outcome
