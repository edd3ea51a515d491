"""The curves of the memory tasks when they are put as prompts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lim.instruments.base import Stored
from lim.instruments.recall.curves import curve, lag_crp, pfr
from lim.instruments.recall.events import score_events

if TYPE_CHECKING:
    from lim.plots.style import Drawing

PARQUET = ("events",)


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    raw = {name: pd.read_parquet(run.folder / f"{name}.parquet") for name in ("events", "replies")}
    return raw | prompted_curves(**raw)


def summary(_run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    failed = int(tables["counts"]["failed"].sum())
    return [f"{failed} requests for recall failed, and are left out of it."] * bool(failed)


def figures(_runs: Sequence[Stored], tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    from lim.instruments.prompted_recall.figure import draw

    return {"recall": draw(*(tables[name] for name in ("spc", "pfr", "crp", "counts")))}


def prompted_curves(events: pd.DataFrame, replies: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`spc`, `pfr`, `crp` and `counts`, each with a column `task`.

    In `spc`, `p` is among the trials that asked for the position, and `raw` among all. A completion must be in place.
    """
    tables: dict[str, list[pd.DataFrame]] = {"spc": [], "pfr": [], "crp": [], "counts": []}
    for task, rows in events.groupby("task", sort=False):
        recalls = score_events(rows)
        hits = recalls.in_place if task == "completion" else recalls.recalled & recalls.asked
        counts = {
            "lists": len(recalls),
            "accuracy": hits.sum() / recalls.asked.sum(),
            "repeats": recalls.repeats.sum(),
            "intrusions": recalls.intrusions.sum(),
            "cut": replies.loc[replies["task"] == task, "cut"].sum(),
            "failed": (replies["task"] == task).sum() - len(recalls),
        }
        found = {
            "spc": curve(hits, recalls.asked, recalls.subjects).assign(raw=recalls.recalled.mean(axis=0)),
            "pfr": pfr(recalls),
            "crp": lag_crp(recalls),
            "counts": pd.DataFrame([counts]),
        }
        for name, table in found.items():
            table.insert(0, "task", task)
            tables[name].append(table)
    return {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}
