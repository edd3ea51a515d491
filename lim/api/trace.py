"""`lim.trace`: where in depth the answer travels, by its position in a long prompt."""

from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, Tokenizer, TraceKeys
from lim.api.measuring import Loading, Part, measured
from lim.api.output import Output
from lim.api.retrieve import question_files
from lim.config.audit import TraceSettings
from lim.instruments.findings import Findings
from lim.store.paths import file_digest


@dataclass(frozen=True)
class Trace:
    #: The share of the answer's effect in each region of the prompt, by its position and the layer.
    trace: pd.DataFrame
    #: The same over all positions: for all replies, the right ones and the wrong ones.
    trace_outcomes: pd.DataFrame
    #: By position, the answer's effect and the attention that it gets.
    trace_effects: pd.DataFrame
    #: For each head, the share that it carries and its attention to the answer.
    trace_heads: pd.DataFrame
    #: The share at the answer's place beside that by activation patching.
    trace_patching: pd.DataFrame
    #: A row for each prompt.
    traces: pd.DataFrame
    #: The findings in plain sentences.
    summary: list[str]


def trace(
    model: Model,
    *,
    tokenizer: Tokenizer | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    template: Place | None = None,
    out: Place | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Unpack[TraceKeys],
) -> Trace:
    """Follow the answer through the layers, in the prompts of `lim.retrieve`.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        tokenizer: Needed with a loaded model.
        data, distractors, template: As for `lim.retrieve`.
        out: A folder for `trace.csv`, the other tables and the figure. With it, an interrupted call resumes.
        dtype, device, revision, trust_remote_code: How to load the model.
        **settings: `tasks`, `lengths`, `trials`, `steps`, `patched` and the others of docs/trace.md.
    """
    chosen, given = TraceSettings.parse(settings), question_files(data, distractors, template)
    files = {role: file_digest(file) for role, file in given.files.items()}
    output = None if out is None else Output(out, "trace", given.files.values())
    loading = Loading(dtype, device, revision, trust_remote_code)
    with measured([(model, tokenizer)], {"trace": Part(chosen, given)}, loading, output) as runs:
        findings, (run,) = Findings("trace", runs["trace"]), runs["trace"]
        if output:
            with output.writing(chosen.resolved(), files=files, **run.facts) as folder:
                findings.save(folder)
    return Trace(**findings.own[run.model], summary=findings.summary[run.model])
