"""From stored answers to tables, sentences and the figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lim.instruments.base import Stored
from lim.instruments.retrieval.measures import remedy_table, retrieval_table, shape_table
from lim.instruments.retrieval.summary import describe_retrieval, describe_untried

if TYPE_CHECKING:
    from lim.plots.style import Drawing

PARQUET = ("answers",)


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    answers = pd.read_parquet(run.folder / "answers.parquet")
    derived = {"retrieval": retrieval_table, "shapes": shape_table, "remedies": remedy_table}
    return {name: derive(answers) for name, derive in derived.items()} | {"answers": answers}


def summary(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    return describe_retrieval(run.model, tables["shapes"], tables["remedies"]) + describe_untried(run.facts["untried"])


def figures(_runs: Sequence[Stored], tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    from lim.instruments.retrieval.figure import draw

    return {"retrieval": draw(tables["retrieval"], tables["remedies"])}
