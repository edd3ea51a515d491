"""`lim.tune`: an adapter that is trained on retrieval under a demand."""

import shutil
from dataclasses import dataclass
from typing import Unpack

import pandas as pd

from lim.api.arguments import Model, Place, Places, Tokenizer, TuneKeys
from lim.api.measuring import Loading, Part, measured, read_texts
from lim.api.output import Output
from lim.api.retrieve import question_files
from lim.config.tuning import TuneSettings, demand_name
from lim.errors import LimError
from lim.formats.tables import write_csv
from lim.instruments.base import Given
from lim.instruments.tuning import figure, measures
from lim.plots.style import house_style, save
from lim.store.paths import file_digest
from lim.texts.words import DEFAULT_TEXTS, words_digest


@dataclass(frozen=True)
class Tuning:
    #: Accuracy by test and position. `demand` is "none" before tuning.
    tuning: pd.DataFrame
    #: For each test: the regions before and after, and the change in accuracy.
    changes: pd.DataFrame
    perplexity: pd.DataFrame
    #: The training loss at each step.
    loss: pd.DataFrame
    #: Every tested question with its reply.
    answers: pd.DataFrame
    #: The findings in plain sentences.
    summary: list[str]


def tune(
    model: Model,
    *,
    out: Place,
    tokenizer: Tokenizer | None = None,
    data: Place | None = None,
    distractors: Place | None = None,
    template: Place | None = None,
    texts: Places | None = None,
    dtype: str = "auto",
    device: str = "auto",
    revision: str | None = None,
    trust_remote_code: bool = False,
    **settings: Unpack[TuneKeys],
) -> Tuning:
    """Train a LoRA adapter on retrieval, and test the model before and after on what it did not train on.

    Args:
        model: A Hugging Face name, a folder, or a loaded causal model, which is left as it was.
        out: A folder for the adapter, the tables and the figure. An interrupted call resumes.
        tokenizer: Needed with a loaded model.
        data, distractors, template: As for `lim.retrieve`.
        texts: Text files on which perplexity is measured. lim's own when unset.
        dtype, device, revision, trust_remote_code: How to load the model.
        **settings: `demand`, `steps`, `tasks`, `lengths` and the others of docs/tuning.md.
    """
    chosen, files = TuneSettings.parse(settings), question_files(data, distractors, template).files
    read, places = read_texts(texts or DEFAULT_TEXTS)
    inputs = {role: file_digest(file) for role, file in files.items()}
    inputs |= {f"text {name}": words_digest(text.split()) for name, text in read.items()}
    output, given = Output(out, "tune", [*places, *files.values()]), Given(read, files)
    if (output.folder / "config.json").exists():
        raise LimError(f"{out}: holds a model, beside which an adapter would not be loaded; choose another --out")
    parts = {
        "before": Part(chosen.held_out(), given, module="lim.instruments.tuning.held_out"),
        "after": Part(chosen, given, module="lim.instruments.tuning.run"),
    }
    with measured([(model, tokenizer)], parts, Loading(dtype, device, revision, trust_remote_code), output) as runs:
        (before,), (after,) = runs.values()
        answers = {figure.UNTUNED: measures.answers_of(before), demand_name(chosen.demand): measures.answers_of(after)}
        tables = {
            "tuning": pd.concat(
                measures.curve_table(own).assign(demand=name) for name, own in answers.items()
            ).reset_index(drop=True),
            "changes": measures.change_table(*answers.values()),
            "perplexity": measures.perplexity_table(before, after),
            "loss": pd.read_parquet(after.folder / "loss.parquet"),
        }
        asked = pd.concat([own.assign(demand=name) for name, own in answers.items()], ignore_index=True)
        with output.writing(chosen.resolved(), inputs=inputs, **after.facts) as folder, house_style():
            for file in after.folder.glob("adapter_*"):
                shutil.copy(file, folder)
            save(figure.draw(tables["tuning"].assign(model=after.model)), folder, "tuning")
            asked.to_parquet(folder / "answers.parquet", compression="zstd")
            for name, table in tables.items():
                write_csv(table, folder / f"{name}.csv")
    return Tuning(**tables, answers=asked, summary=list(measures.describe(tables["changes"], tables["perplexity"])))
