"""`lim.retrieve`: accuracy by the position of the answer."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, RetrievalKeys, Tokenizer
from lim.api.measuring import Loading, Part, measured, read_texts, requests, serving
from lim.api.output import Output
from lim.config.audit import QUESTION_FILES, AuditSinks, RetrievalSettings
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
    #: For questions on documents: accuracy with none, and with the right one alone; and those replies.
    controls: pd.DataFrame = field(default_factory=pd.DataFrame)
    control_answers: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Of a dry run: the requests and tokens that each part would take. The other fields are then empty.
    requests: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: With remedies: the tokens and time of each; and the one that is recommended, if any, with its `lines`.
    remedy_costs: pd.DataFrame = field(default_factory=pd.DataFrame)
    recommendation: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: With `search_trials`: how each candidate's settings did, and those replies.
    remedy_search: pd.DataFrame = field(default_factory=pd.DataFrame)
    search_answers: pd.DataFrame = field(default_factory=pd.DataFrame)


def retrieve(
    model: Model,
    *,
    tokenizer: Tokenizer | Place | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    template: Place | None = None,
    scores: Place | None = None,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    endpoint: str | None = None,
    key_variable: str | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    context: int | None = None,
    dry_run: bool = False,
    **settings: Unpack[RetrievalKeys],
) -> Retrieval:
    """Measure how well a model finds an answer at each position of its prompt.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model. For a served one, optionally a name or a folder.
        data: A table of questions, answers and passages, or JSON Lines, in place of the built-in tasks.
        distractors: Passages to put beside the right ones; the file's other passages when unset.
        template: A Jinja file that writes the prompt from `question` and `documents`.
        scores: A table of `question`, `passage` and `score`, by which the remedy `reorder` ranks.
        out: A folder for `retrieval.csv`, the other tables and the figure. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        endpoint, key_variable, concurrency, timeout, context: The OpenAI-compatible server that has the model.
        dry_run: Ask nothing, and return only `requests`.
        **settings: `tasks`, `lengths`, `trials`, `remedies` and the others of docs/retrieval.md.

    Returns:
        The DataFrames `retrieval`, `shapes`, `remedies` and `answers`, and the sentences `summary`.
    """
    chosen = RetrievalSettings.parse(settings)
    given = question_files(data, distractors, template, scores)
    files = {role: file_digest(file) for role, file in given.files.items()}
    output = None if out is None else Output(out, "retrieve", given.files.values())
    parts = {"retrieval": Part(chosen, given)}
    if chosen.may_ablate and endpoint is None:  # the sinks that an audit would find
        parts = {"sinks": Part(AuditSinks(), Given(read_texts(DEFAULT_TEXTS)[0]), optional=True), **parts}
    served = serving(
        endpoint, tokenizer, key_variable=key_variable, concurrency=concurrency, timeout=timeout, context=context
    )
    loading = Loading(dtype, device, revision, trust_remote_code, served)
    if dry_run:
        empty = pd.DataFrame()
        return Retrieval(empty, empty, empty, empty, [], requests=requests([(model, tokenizer)], parts, loading))
    with measured([(model, tokenizer)], parts, loading, output) as runs:
        findings, (run,) = Findings("retrieval", runs["retrieval"]), runs["retrieval"]
        if output:
            with output.writing(chosen.resolved(), files=files, **run.facts) as folder:
                findings.save(folder)
                for lines in findings.tables.get("recommendation", {}).get("lines", ()):
                    (folder / "remedy.py").write_text(lines, encoding="utf-8")
    return Retrieval(**findings.own[run.model], summary=findings.summary[run.model])


def question_files(*places: Place | None) -> Given:
    files = {role: Path(file) for role, file in zip(QUESTION_FILES, places, strict=False) if file is not None}
    for file in files.values():
        if not file.is_file():
            raise LimError(f"{file}: {'Is a directory' if file.is_dir() else 'No such file or directory'}")
    return Given(files=files)
