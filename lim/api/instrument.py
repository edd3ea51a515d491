"""`lim.instrument`: any registered instrument, by name."""

from dataclasses import dataclass

import pandas as pd

from lim.api.arguments import Model, Place, Places, Tokenizer
from lim.api.measuring import Loading, Part, measured, read_texts
from lim.api.output import Output
from lim.errors import unknown
from lim.instruments.base import Given
from lim.instruments.findings import Findings
from lim.registry import added_instruments, load_instrument
from lim.texts.words import DEFAULT_TEXTS, words_digest


@dataclass(frozen=True)
class Measured:
    tables: dict[str, pd.DataFrame]
    #: The findings in plain sentences.
    summary: list[str]


def instrument(
    name: str,
    model: Model,
    *,
    tokenizer: Tokenizer | None = None,
    texts: Places | None = None,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: object,
) -> Measured:
    """Run an instrument that was added as docs/extending.md shows.

    Args:
        name: Its name in `lim.registry.INSTRUMENTS`.
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model.
        texts: Text files, for an instrument that reads any. lim's own when unset.
        out: A folder for the tables and figures. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        **settings: The fields of the instrument's `Settings`.
    """
    if name not in added_instruments():
        raise unknown("further instrument", name, added_instruments())
    chosen = load_instrument(name).Settings.parse(settings)
    read, files = read_texts(texts or DEFAULT_TEXTS)
    output = None if out is None else Output(out, name, files)
    loading = Loading(dtype, device, revision, trust_remote_code)
    with measured([(model, tokenizer)], {name: Part(chosen, Given(read))}, loading, output) as runs:
        findings, (run,) = Findings(name, runs[name]), runs[name]
        result = Measured(findings.own[run.model], findings.summary[run.model])
        if output:
            digests = {stem: words_digest(text.split()) for stem, text in read.items()}
            with output.writing(chosen.resolved(), inputs=digests, **run.facts) as folder:
                findings.save(folder)
    return result
