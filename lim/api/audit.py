"""`lim.audit`: retrieval, recall, sinks, layer profiles and a trace on one page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from lim.api.arguments import Model, Place, Places, RecallKeys, RetrievalKeys, Tokenizer
from lim.api.measuring import Loading, Part, measured, read_texts, requests, serving
from lim.api.output import Output
from lim.api.retrieve import question_files
from lim.config.audit import AuditSettings
from lim.errors import LimError
from lim.instruments.base import Given, model_facts
from lim.instruments.findings import Findings
from lim.registry import is_flat
from lim.store.paths import file_digest
from lim.texts.language import is_spaceless
from lim.texts.words import DEFAULT_TEXTS, require_length, words_digest


@dataclass(frozen=True)
class Audit:
    """Every table has a column `model`; the rest is as each part's own function gives it."""

    #: By model, the findings on retrieval and the remedies in plain sentences.
    summary: dict[str, list[str]]
    retrieval: pd.DataFrame = field(default_factory=pd.DataFrame)
    shapes: pd.DataFrame = field(default_factory=pd.DataFrame)
    remedies: pd.DataFrame = field(default_factory=pd.DataFrame)
    answers: pd.DataFrame = field(default_factory=pd.DataFrame)
    events: pd.DataFrame = field(default_factory=pd.DataFrame)
    replies: pd.DataFrame = field(default_factory=pd.DataFrame)
    spc: pd.DataFrame = field(default_factory=pd.DataFrame)
    pfr: pd.DataFrame = field(default_factory=pd.DataFrame)
    crp: pd.DataFrame = field(default_factory=pd.DataFrame)
    counts: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Without the rows of a model that has no attention.
    sinks: pd.DataFrame = field(default_factory=pd.DataFrame)
    profile: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The tables of each further instrument.
    instruments: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
    #: Why a part did not run on a model.
    left_out: list[str] = field(default_factory=list)
    controls: pd.DataFrame = field(default_factory=pd.DataFrame)
    control_answers: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: Of a dry run: the requests and tokens that each part would take. The other fields are then empty.
    requests: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: The profile with an anchor and a token as baseline, which converges on more models than the paper's.
    anchored: pd.DataFrame = field(default_factory=pd.DataFrame)
    trace: pd.DataFrame = field(default_factory=pd.DataFrame)
    trace_outcomes: pd.DataFrame = field(default_factory=pd.DataFrame)
    trace_effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    trace_heads: pd.DataFrame = field(default_factory=pd.DataFrame)
    trace_patching: pd.DataFrame = field(default_factory=pd.DataFrame)
    traces: pd.DataFrame = field(default_factory=pd.DataFrame)
    #: By model, what its trace shows, in plain sentences.
    trace_summary: dict[str, list[str]] = field(default_factory=dict)
    remedy_costs: pd.DataFrame = field(default_factory=pd.DataFrame)
    recommendation: pd.DataFrame = field(default_factory=pd.DataFrame)
    remedy_search: pd.DataFrame = field(default_factory=pd.DataFrame)
    search_answers: pd.DataFrame = field(default_factory=pd.DataFrame)


def audit(
    model: Model | Sequence[Model],
    *,
    tokenizer: Tokenizer | Place | Sequence[Tokenizer | None] | None = None,
    out: Place | None = None,
    texts: Places | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    template: Place | None = None,
    scores: Place | None = None,
    retrieval: RetrievalKeys | Mapping[str, object] | None = None,
    recall: RecallKeys | Mapping[str, object] | None = None,
    sinks: Mapping[str, float] | None = None,
    profile: Mapping[str, int | None] | None = None,
    trace: Mapping[str, int] | None = None,
    instruments: Sequence[str] | Mapping[str, Mapping[str, object]] = (),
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
) -> Audit:
    """Find where models lose information, what inside them goes with that, and whether a remedy helps.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was; or a list of them.
        tokenizer: Needed with a loaded model. For a served one, optionally a name or a folder.
            For a list of models, one for all or a list.
        out: A folder for `report.html`, `tables/` and `figures/`. With it, an interrupted call resumes.
        texts: Text files. Sinks are measured on them all, and layer profiles on the first. lim's own when unset.
        data, distractors, template, scores: As for `lim.retrieve`.
        retrieval, recall, sinks: Settings for each part, as `lim.retrieve`, `lim.recall` and `lim.sinks` take them.
        profile: `window`, `max_windows` and `steps`, as `lim.profile` takes them.
        trace: `trials` (0 leaves it out), `positions`, `longest`, `steps` and `patched`, as `lim.trace` takes them.
        instruments: Further instruments for the same page: their names, or their settings by name.
        dtype, device, revision, trust_remote_code: How to load the models.
        endpoint, key_variable, concurrency, timeout, context: The OpenAI-compatible server that has the model.
        dry_run: Ask nothing, and return only `requests`.

    Returns:
        The sentences `summary`, by model, and the parts' DataFrames, each with a column `model`.
    """
    keys: dict[str, Any] = {
        "retrieval": retrieval,
        "recall": recall,
        "sinks": sinks,
        "profile": profile,
        "trace": trace,
    }
    keys |= {"instruments": instruments}
    settings = AuditSettings.parse({"dtype": dtype, **{name: own or {} for name, own in keys.items()}})
    models: list[Any] = list(model) if isinstance(model, list | tuple) else [model]
    tokenizers: list[Any] = list(tokenizer) if isinstance(tokenizer, list | tuple) else [tokenizer] * len(models)
    if not models or len(tokenizers) != len(models):
        raise LimError("name at least one model, and one tokenizer for all or one for each")
    questions, (read, files) = question_files(data, distractors, template, scores), read_texts(texts or DEFAULT_TEXTS)
    first = next(iter(read))
    if not is_spaceless(words := read[first].split()):  # such a text's profile is left out, with the reason
        require_length(files[0], len(words), settings.profile.readings(dtype)["profile"])
    inputs = {role: file_digest(file) for role, file in questions.files.items()}
    inputs |= {f"text {name}": words_digest(text.split()) for name, text in read.items()}
    output = None if out is None else Output(out, "audit", [*files, *questions.files.values()])

    given = {"retrieval": questions, "trace": questions, "recall": Given()}
    given |= dict.fromkeys(("profile", "anchored"), Given({first: read[first]}))
    parts = {name: Part(own, given.get(name, Given(read)), optional=True) for name, own in settings.parts().items()}
    served = serving(
        endpoint, tokenizer, key_variable=key_variable, concurrency=concurrency, timeout=timeout, context=context
    )
    loading = Loading(dtype, device, revision, trust_remote_code, served)
    pairs = list(zip(models, tokenizers, strict=True))
    if dry_run:
        return Audit({}, requests=requests(pairs, parts, loading))
    with measured(pairs, parts, loading, output) as runs:
        findings = {name: Findings(name, own) for name, own in runs.items()}
        main = [part for name, part in findings.items() if name != "anchored"]  # the page says why that is missing
        result = Audit(
            findings["retrieval"].summary,
            **{name: table for part in findings.values() if is_flat(part.name) for name, table in part.tables.items()},
            anchored=findings["anchored"].tables.get("profile", pd.DataFrame()),
            trace_summary=findings["trace"].summary if "trace" in findings else {},
            instruments={name: findings[name].tables for name in settings.instruments},
            left_out=list(dict.fromkeys(why for part in main for why in part.left_out.values())),
        )
        if output:
            from lim.report.audit import write_audit

            facts = [model_facts(run) for run in runs["retrieval"]]
            with output.writing(settings.resolved(), inputs=inputs, models=facts) as folder:
                write_audit(findings, settings, folder)
    return result
