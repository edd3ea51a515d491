"""Fetching a public text."""

import http.client
import tempfile
import urllib.request
from pathlib import Path

from lim.config.profiles import TextSource
from lim.errors import LimError
from lim.formats.text import MEGABYTE
from lim.texts.words import MAX_TEXT_MB, read_words, words_digest


def fetch_words(name: str, source: TextSource) -> list[str]:
    """The words at the source's address, which must have its digest. Failing that, the error says what to supply."""
    cause = "has no public copy that lim can fetch"
    if url := source.url:
        try:
            with urllib.request.urlopen(url, timeout=30) as response, tempfile.TemporaryDirectory() as folder:
                (file := Path(folder) / "text").write_bytes(response.read(MAX_TEXT_MB * MEGABYTE + 1))
                words = read_words(file)[source.skip_words :]
        except (OSError, http.client.HTTPException, LimError) as error:
            cause = f"could not be fetched from {url} ({error})"
        else:
            if (found := words_digest(words)) == source.sha256:
                return words
            cause = f"at {url} has the sha256 {found}, not the one in the config"
    raise LimError(
        f"text '{name}' {cause}; save {source.about or 'it'} as texts/{name}.txt, or leave it out of profiles.texts"
    )
