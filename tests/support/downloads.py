"""Skipping a test where its download is impossible. The checks use none of lim's code, whose faults must show."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from huggingface_hub import errors, hf_hub_download

from lim.errors import LimError


@contextmanager
def skipped_unless(on_offer):
    try:
        yield
    except LimError as error:
        if on_offer():
            raise
        pytest.skip(f"no download is possible here: {error}")


def gpt2_is_on_offer():
    try:
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            hf_hub_download("gpt2", file)
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        return False
    return True


def tagger_is_on_offer():
    search = ["search", "--override-channels", "-c", "conda-forge", "spacy-model-en_core_web_sm"]
    commands = [[conda, *search] for conda in ("micromamba", "mamba", "conda") if shutil.which(conda)]
    commands.append([sys.executable, "-m", "spacy", "info", "en_core_web_sm", "--url"])
    return any(subprocess.run(command, capture_output=True).returncode == 0 for command in commands)
