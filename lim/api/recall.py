"""`lim.recall`: the memory tasks, put to a pretrained model as prompts."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from lim.api.unfinished import unfinished
from lim.config.audit import RecallSettings
from lim.formats.tables import write_csv
from lim.instruments.prompted_recall.report import prompted_curves
from lim.instruments.prompted_recall.trials import check_memory_trials
from lim.plan.pretrained import model_label
from lim.store.provenance import FILE_NAME, write_provenance
from lim.store.whole import check_writable, whole_files


@dataclass(frozen=True)
class PromptedRecall:
    """Every table has a column `task`."""

    #: Study and recall rows, in the long format that `lim.measure` reads.
    events: pd.DataFrame
    #: Each trial's raw reply.
    replies: pd.DataFrame
    spc: pd.DataFrame
    pfr: pd.DataFrame
    crp: pd.DataFrame
    #: Accuracy, repeats, intrusions and replies that were cut.
    counts: pd.DataFrame


def recall(
    model: Any,
    *,
    tokenizer: Any = None,
    out: str | PathLike[str] | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Any,
) -> PromptedRecall:
    """Put free recall, running span and completion to a model as few-shot prompts.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model.
        out: A folder for the tables and the figure. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        **settings: `tasks` ("free_recall", "running_span", "completion"), `list_length`, `shots`, `trials`, `seed`.

    Returns:
        The DataFrames `events`, `replies`, `spc`, `pfr`, `crp` and `counts`.
    """
    chosen = RecallSettings.parse(settings)
    if out is not None:
        check_writable(Path(out))

    from lim.backends.local import borrowed, inspect_pretrained, load_pretrained
    from lim.instruments.prompted_recall.run import prompted_recall

    source: dict[str, Any] = {"revision": revision, "trust_remote_code": trust_remote_code}
    outline = inspect_pretrained(model, tokenizer, **source)
    check_memory_trials(chosen, outline)
    loaded = load_pretrained(model, outline.tokenizer, dtype=dtype, device=device, **source)
    with unfinished(out) as work, borrowed(loaded.model):
        events, replies = prompted_recall(loaded, chosen, work.folder(loaded, chosen.resolved()))
        curves = prompted_curves(events, replies)
        if out is not None:
            from lim.instruments.prompted_recall.figure import draw
            from lim.plots.style import house_style, save

            with whole_files(Path(out)) as folder, house_style():
                labelled = {name: table.assign(model=model_label(loaded.name)) for name, table in curves.items()}
                save(draw(**labelled), folder, "recall")
                for name, table in {**curves, "replies": replies}.items():
                    write_csv(table, folder / f"{name}.csv")
                events.to_parquet(folder / "events.parquet", index=False)
                write_provenance(folder / FILE_NAME, "recall", chosen.resolved(), **loaded.facts())
    return PromptedRecall(events, replies, **curves)
