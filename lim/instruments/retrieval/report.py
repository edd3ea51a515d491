"""From stored answers to tables, sentences and figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from lim.instruments.base import Stored
from lim.instruments.retrieval.measures import (
    control_table,
    cost_table,
    remedy_table,
    retrieval_table,
    shape_table,
)
from lim.instruments.retrieval.recommendation import best_remedy, lines_for
from lim.instruments.retrieval.search import search_table
from lim.instruments.retrieval.summary import describe_choice, describe_doubts, describe_retrieval, describe_untried

if TYPE_CHECKING:
    from lim.plots.style import Drawing

_ANSWERS = ("answers", "control_answers", "search_answers")
PARQUET = (*_ANSWERS, "recommendation")
#: Beyond this many tokens of prompts, they stay in the file, so that memory does not grow with the trials.
_HELD_TOKENS = 4_000_000


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    answers, controls, search = (_answers(run.folder / f"{name}.parquet") for name in _ANSWERS)
    derived = {"retrieval": retrieval_table, "shapes": shape_table, "remedies": remedy_table}
    found = {name: derive(answers) for name, derive in derived.items()} | {"answers": answers}
    if len(search):
        found |= {"remedy_search": search_table(search), "search_answers": search}
    if "remedies" in run.facts:  # lim 0.1.0 stored neither their settings nor their costs
        best = best_remedy(answers, found["remedies"], run.facts["remedies"])
        found["recommendation"] = best.assign(lines=[lines_for(run, name) for name in best["remedy"]])
        found["remedy_costs"] = cost_table(pd.read_parquet(run.folder / "costs.parquet"))
    return found | ({"controls": control_table(controls), "control_answers": controls} if len(controls) else {})


def _answers(file: Path) -> pd.DataFrame:
    if not file.exists():
        return pd.DataFrame()
    answers = pd.read_parquet(file, columns=[name for name in pq.read_schema(file).names if name != "prompt"])
    if "outcome" not in answers:  # lim 0.1.0 stored neither these nor the prompts
        outcome = np.select([answers["correct"], answers["cut"]], ["correct", "cut"], "wrong")
        return answers.assign(outcome=outcome, correct_strict=answers["correct"], error="", thought="", prompt="")
    if answers["tokens"].sum() <= _HELD_TOKENS:
        answers["prompt"] = pd.read_parquet(file, columns=["prompt"])["prompt"]
    return answers if answers["correct"].hasnans else answers.astype({"correct": bool, "correct_strict": bool})


def write_answers(runs: Sequence[Stored], answers: pd.DataFrame, path: Path) -> None:
    """With every prompt, a few at a time."""
    rest = pa.Table.from_pandas(answers.drop(columns="prompt", errors="ignore"), preserve_index=False)
    column, done = pa.field("prompt", pa.large_string()), 0
    with pq.ParquetWriter(path, rest.schema.append(column), compression="zstd") as writer:
        for stored in (pq.ParquetFile(run.folder / "answers.parquet") for run in runs):
            for group in (stored.read_row_group(number) for number in range(stored.num_row_groups)):
                prompts = group["prompt"] if "prompt" in group.column_names else pa.array([""] * len(group))
                writer.write_table(rest.slice(done, len(group)).append_column(column, prompts.cast(column.type)))
                done += len(group)


def doubts(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    return describe_doubts(run.model, tables["answers"], tables["shapes"], run.facts)


def summary(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    choice = describe_choice(tables, run.facts["remedies"]) if "remedies" in run.facts else []
    found = describe_retrieval(run.model, tables)
    return [*doubts(run, tables), *found, *choice, *describe_untried(run.facts["untried"])]


def figures(_runs: Sequence[Stored], tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    from lim.instruments.retrieval import figure, length_map

    drawn = {"retrieval": figure.draw(tables["retrieval"], tables["remedies"], tables.get("controls"))}
    if tables["retrieval"].groupby(["model", "task"])["context_length"].nunique().max() > 1:
        drawn["retrieval_map"] = length_map.draw(tables["retrieval"])
    return drawn
