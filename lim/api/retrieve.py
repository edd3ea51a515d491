"""`lim.retrieve`: accuracy by the position of the answer."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, RetrievalKeys, Tokenizer
from lim.api.measuring import Loading, Part, measured, read_texts
from lim.api.output import Output
from lim.config.audit import AuditSinks, RetrievalSettings
from lim.errors import LimError
from lim.instruments.base import Given
from lim.instruments.findings import Findings
from lim.store.paths import file_digest
from lim.texts.words import DEFAULT_TEXTS


@dataclass(frozen=True)
class Retrieval:
    #: Accuracy and log-probability by task, context length, remedy and position.
    retrieval: pd.DataFrame
    #: The shape of each plain curve, its size and its worst position.
    shapes: pd.DataFrame
    #: What each remedy changed.
    remedies: pd.DataFrame
    #: Every question with its reply.
    answers: pd.DataFrame
    #: The findings in plain sentences.
    summary: list[str]


def retrieve(
    model: Model,
    *,
    tokenizer: Tokenizer | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Unpack[RetrievalKeys],
) -> Retrieval:
    """Measure how well a model finds an answer at each position of its prompt.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model.
        data: JSON Lines in one of Liu et al.'s two formats, in place of the built-in tasks.
        distractors: Passages to put beside the gold ones; other records' gold passages when unset.
        out: A folder for `retrieval.csv`, the other tables and the figure. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        **settings: `tasks` ("key_value", "needle"), `lengths` or `items`, `halvings`, `positions`, `trials`,
            `max_new_tokens` and `seed`. `remedies` ("reorder", "rotary", "sink_ablation" or "all"), with
            `remedy_trials`, `reorder_top`, `rotary_ratios`, `ablation_mode` and `ablation_rate`.

    Returns:
        The DataFrames `retrieval`, `shapes`, `remedies` and `answers`, and the sentences `summary`.
    """
    chosen = RetrievalSettings.parse(settings)
    given = question_files(data, distractors)
    files = {role: file_digest(file) for role, file in given.files.items()}
    output = None if out is None else Output(out, "retrieve", given.files.values())
    parts = {"retrieval": Part(chosen, given)}
    if chosen.may_ablate:  # the sinks that an audit would find
        parts = {"sinks": Part(AuditSinks(), Given(read_texts(DEFAULT_TEXTS)[0]), optional=True), **parts}
    loading = Loading(dtype, device, revision, trust_remote_code)
    with measured([(model, tokenizer)], parts, loading, output) as runs:
        findings, (run,) = Findings("retrieval", runs["retrieval"]), runs["retrieval"]
        if output:
            with output.writing(chosen.resolved(), files=files, **run.facts) as folder:
                findings.save(folder)
    return Retrieval(**findings.own[run.model], summary=findings.summary[run.model])


def question_files(data: Place | None, distractors: Place | None) -> Given:
    files = {role: Path(file) for role, file in (("data", data), ("distractors", distractors)) if file is not None}
    for file in files.values():
        if not file.is_file():
            raise LimError(f"{file}: {'Is a directory' if file.is_dir() else 'No such file or directory'}")
    return Given(files=files)
