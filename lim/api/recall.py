"""`lim.recall`: the memory tasks, put to a pretrained model as prompts."""

from dataclasses import dataclass, field, fields
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, RecallKeys, Tokenizer
from lim.api.measuring import Loading, Part, measured, requests, serving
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
    #: Of a dry run: the requests and tokens that each part would take. The other fields are then empty.
    requests: pd.DataFrame = field(default_factory=pd.DataFrame)


def recall(
    model: Model,
    *,
    tokenizer: Tokenizer | Place | None = None,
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
    **settings: Unpack[RecallKeys],
) -> PromptedRecall:
    """Put free recall, running span and completion to a model as few-shot prompts.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model. For a served one, optionally a name or a folder.
        out: A folder for the tables and the figure. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        endpoint, key_variable, concurrency, timeout, context: The OpenAI-compatible server that has the model.
        dry_run: Ask nothing, and return only `requests`.
        **settings: `tasks` ("free_recall", "running_span", "completion"), `list_length`, `shots`, `trials`, `seed`,
            `system`, `chat_template` and `thinking_tokens`.

    Returns:
        The DataFrames `events`, `replies`, `spc`, `pfr`, `crp` and `counts`.
    """
    chosen = RecallSettings.parse(settings)
    output = None if out is None else Output(out, "recall")
    served = serving(
        endpoint, tokenizer, key_variable=key_variable, concurrency=concurrency, timeout=timeout, context=context
    )
    loading = Loading(dtype, device, revision, trust_remote_code, served)
    if dry_run:
        asked = requests([(model, tokenizer)], {"recall": Part(chosen)}, loading)
        return PromptedRecall(**{field.name: pd.DataFrame() for field in fields(PromptedRecall)} | {"requests": asked})
    with measured([(model, tokenizer)], {"recall": Part(chosen)}, loading, output) as runs:
        findings, (run,) = Findings("recall", runs["recall"]), runs["recall"]
        if output:
            with output.writing(chosen.resolved(), **run.facts) as folder:
                findings.save(folder)
    return PromptedRecall(**findings.own[run.model])
