"""`lim.audit`: retrieval, recall, sinks and layer profiles on one page."""

import gc
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from lim.api.unfinished import Unfinished, unfinished
from lim.config.audit import AuditSettings
from lim.errors import LimError
from lim.instruments.conductance.word_scores import ModelScores, TextScores
from lim.instruments.prompted_recall.trials import check_memory_trials
from lim.instruments.retrieval.grid import Cell, retrieval_grid
from lim.instruments.retrieval.questions import Task
from lim.instruments.retrieval.tasks import file_digests, retrieval_tasks
from lim.instruments.sinks.chunks import token_chunks
from lim.plan.audit import distinct_labels
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import check_writable, whole_files
from lim.studies.audit.tables import Audit, Audited, audit_tables
from lim.texts.words import DEFAULT_TEXTS, find_texts, read_words, require_length, words_digest

if TYPE_CHECKING:
    from lim.backends.local import Outline, Pretrained
    from lim.instruments.conductance.run import WindowedText

Place = str | PathLike[str]


def audit(
    model: Any,
    *,
    tokenizer: Any = None,
    out: Place | None = None,
    texts: Place | Iterable[Place] | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    retrieval: Mapping[str, Any] | None = None,
    recall: Mapping[str, Any] | None = None,
    sinks: Mapping[str, Any] | None = None,
    profile: Mapping[str, Any] | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
) -> Audit:
    """Find where models lose information, what inside them goes with that, and whether a remedy helps.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was; or a list of them.
        tokenizer: Needed with a loaded model. For a list of models, one for all or a list.
        out: A folder for `report.html`, `tables/` and `figures/`. With it, an interrupted call resumes.
        texts: Text files. Sinks are measured on them all, and layer profiles on the first. lim's own when unset.
        data, distractors: As for `lim.retrieve`.
        retrieval, recall, sinks: Settings for each part, as `lim.retrieve`, `lim.recall` and `lim.sinks` take them.
        profile: `window`, `max_windows` and `steps`, as `lim.profile` takes them.
        dtype, device, revision, trust_remote_code: How to load the models.

    Returns:
        The sentences `summary`, by model, and the parts' DataFrames, each with a column `model`.
    """
    parts = {"retrieval": retrieval, "recall": recall, "sinks": sinks, "profile": profile}
    settings = AuditSettings.parse({"dtype": dtype, **{name: keys or {} for name, keys in parts.items()}})
    models = list(model) if isinstance(model, list | tuple) else [model]
    tokenizers = list(tokenizer) if isinstance(tokenizer, list | tuple) else [tokenizer] * len(models)
    if not models or len(tokenizers) != len(models):
        raise LimError("name at least one model, and one tokenizer for all or one for each")
    tasks, files = retrieval_tasks(settings.retrieval, data, distractors), file_digests(data, distractors)
    paths = find_texts([texts] if isinstance(texts, str | PathLike) else texts or DEFAULT_TEXTS)
    words = {name: read_words(path) for name, path in paths.items()}
    require_length(next(iter(paths.values())), len(next(iter(words.values()))), settings.profile.window)
    files |= {f"text {name}": words_digest(text) for name, text in words.items()}
    if out is not None:
        check_writable(Path(out))

    from lim.backends.hub import model_folder
    from lim.backends.local import inspect_pretrained, load_pretrained

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    outlines = [inspect_pretrained(*pair, **source) for pair in zip(models, tokenizers, strict=True)]
    inputs = [_checked_inputs(outline, settings, tasks, words) for outline in outlines]
    for given in models:
        if isinstance(given, str | PathLike):  # a missing file must not wait for the audits before it
            model_folder(fspath(given), revision, code=trust_remote_code)
    results = []
    with unfinished(out) as work:
        for given, name, ready in zip(models, distinct_labels([o.name for o in outlines]), inputs, strict=True):
            loaded = load_pretrained(given, ready.tokenizer, dtype=dtype, device=device, **source)
            results.append(_audit_model(name, loaded, ready, settings, work, files))
            del loaded  # the next model may need all the memory
            gc.collect()
        result = audit_tables(results)
        if out is not None:
            from lim.report.audit import write_audit

            with whole_files(Path(out)) as folder:
                write_audit(result, results, settings, folder)
                facts = {"inputs": files, "models": [audited.facts for audited in results]}
                write_provenance(folder / FILE_NAME, "audit", settings.resolved(), **facts)
    return result


@dataclass(frozen=True)
class _Inputs:
    tokenizer: Any
    cells: list[Cell]
    untried: dict[str, str]
    chunks: list[list[int]]
    text: "WindowedText"


def _checked_inputs(
    outline: "Outline", settings: AuditSettings, tasks: list[Task], words: dict[str, list[str]]
) -> _Inputs:
    """Refuse what any part cannot do, before the first model runs."""
    from lim.instruments.conductance.run import WindowedText
    from lim.instruments.retrieval.run import choose_remedies

    if not hasattr(outline.config.get_text_config(), "num_attention_heads"):
        raise LimError(f"{outline.name}: has no attention to audit; lim retrieve and lim recall work without")
    untried = choose_remedies(settings.retrieval, outline)[1]
    cells = retrieval_grid(tasks, settings.retrieval, outline)
    check_memory_trials(settings.recall, outline)
    joined = " ".join(word for text in words.values() for word in text)
    chunks = token_chunks(joined, ", ".join(words), outline, settings.sinks.length, settings.sinks.samples)
    text = WindowedText(*next(iter(words.items())), settings.profile.full(settings.dtype).windows())
    text.check(outline)
    return _Inputs(outline.tokenizer, cells, untried, chunks, text)


def _audit_model(
    name: str, loaded: "Pretrained", inputs: _Inputs, settings: AuditSettings, work: Unfinished, files: dict[str, str]
) -> Audited:
    from lim.backends.local import borrowed
    from lim.instruments.conductance.integrate import rule_in_use
    from lim.instruments.conductance.run import conductance_shards
    from lim.instruments.prompted_recall.run import prompted_recall
    from lim.instruments.retrieval.run import retrieval_answers
    from lim.instruments.sinks.run import measure_sinks

    def scratch(*parts: str) -> Path | None:
        return work.folder(loaded, files, [getattr(settings, part).resolved() for part in parts])

    # The parts that depend most on the architecture go first, so that a failure comes early.
    with borrowed(loaded.model), tempfile.TemporaryDirectory() as temporary:
        found = measure_sinks(loaded.model, inputs.chunks)
        rule = rule_in_use(loaded.model, settings.profile.full(settings.dtype).quadrature())
        shards = conductance_shards(loaded, inputs.text, rule, scratch("profile") or Path(temporary))
        tokens, windows = (pd.concat(map(pd.read_parquet, shards[table])) for table in ("conductance", "windows"))
        events, replies = prompted_recall(loaded, settings.recall, scratch("recall"))
        mask = found.mask(settings.sinks.threshold)
        answers = retrieval_answers(loaded, inputs.cells, settings.retrieval, mask, scratch("retrieval", "sinks"))
    text = TextScores(inputs.text.name, settings.profile.window, tokens, windows)
    return Audited(
        name=name,
        facts=loaded.facts(),
        answers=answers,
        untried=inputs.untried,
        events=events,
        replies=replies,
        sinks=found.sinks,
        attention=found.attention,
        sink_samples=len(inputs.chunks),
        scores=ModelScores(name, loaded.model.config.model_type, [text]),
    )
