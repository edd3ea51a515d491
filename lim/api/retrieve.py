"""`lim.retrieve`: accuracy by the position of the answer."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lim.api.unfinished import unfinished
from lim.config.attention import TextSinkSettings
from lim.config.audit import RetrievalSettings
from lim.instruments.retrieval.grid import retrieval_grid
from lim.instruments.retrieval.tasks import file_digests, retrieval_tasks
from lim.instruments.sinks.chunks import token_chunks
from lim.plan.pretrained import model_label
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import check_writable, whole_files
from lim.texts.words import DEFAULT_TEXTS, read_words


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
    model: Any,
    *,
    tokenizer: Any = None,
    data: str | PathLike[str] | None = None,
    distractors: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Any,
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
    tasks, files = retrieval_tasks(chosen, data, distractors), file_digests(data, distractors)
    if out is not None:
        check_writable(Path(out))

    from lim.backends.local import borrowed, inspect_pretrained, load_pretrained
    from lim.instruments.retrieval.measures import remedy_table, retrieval_table, shape_table
    from lim.instruments.retrieval.run import choose_remedies, retrieval_answers
    from lim.instruments.retrieval.summary import describe_retrieval, describe_untried
    from lim.instruments.sinks.run import measure_sinks

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    outline = inspect_pretrained(model, tokenizer, **source)
    remedies, untried = choose_remedies(chosen, outline)
    cells = retrieval_grid(tasks, chosen, outline)
    loaded = load_pretrained(model, outline.tokenizer, dtype=dtype, device=device, **source)
    name, mask = model_label(loaded.name), None
    with unfinished(out) as work, borrowed(loaded.model):
        if "sink_ablation" in remedies:
            usual, text = TextSinkSettings(), " ".join(word for path in DEFAULT_TEXTS for word in read_words(path))
            chunks = token_chunks(text, "the built-in text", outline, usual.length, samples=20)
            mask = measure_sinks(loaded.model, chunks).mask(usual.threshold)
        answers = retrieval_answers(loaded, cells, chosen, mask, work.folder(loaded, chosen.resolved(), files))
        shapes, changes = shape_table(answers), remedy_table(answers)
        summary = describe_retrieval(name, shapes, changes) + describe_untried(untried)
        result = Retrieval(retrieval_table(answers), shapes, changes, answers, summary)
        if out is not None:
            facts = {"files": files, "ablated_heads": mask and mask.heads, **loaded.facts()}
            with whole_files(Path(out)) as folder:
                _write(result, name, folder)
                write_provenance(folder / FILE_NAME, "retrieve", chosen.resolved(), **facts)
    return result


def _write(result: Retrieval, model: str, folder: Path) -> None:
    from lim.formats.tables import write_csv
    from lim.instruments.retrieval.figure import draw
    from lim.plots.style import house_style, save

    with house_style():
        save(draw(result.retrieval.assign(model=model), result.remedies.assign(model=model)), folder, "retrieval")
    for name in ("retrieval", "shapes", "remedies"):
        write_csv(getattr(result, name), folder / f"{name}.csv")
    result.answers.to_parquet(folder / "answers.parquet", index=False)
