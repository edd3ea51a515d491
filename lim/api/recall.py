"""`lim.recall`: the memory tasks, put to a pretrained model as prompts."""

from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, RecallKeys, Tokenizer
from lim.api.measuring import Loading, Part, measured
from lim.api.output import Output
from lim.config.audit import RecallSettings
from lim.instruments.findings import Findings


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
    model: Model,
    *,
    tokenizer: Tokenizer | None = None,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Unpack[RecallKeys],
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
    output = None if out is None else Output(out, "recall")
    loading = Loading(dtype, device, revision, trust_remote_code)
    with measured([(model, tokenizer)], {"recall": Part(chosen)}, loading, output) as runs:
        findings, (run,) = Findings("recall", runs["recall"]), runs["recall"]
        if output:
            with output.writing(chosen.resolved(), **run.facts) as folder:
                findings.save(folder)
    return PromptedRecall(**findings.own[run.model])
