"""The curves of the memory tasks when they are put as prompts."""

import pandas as pd

from lim.instruments.recall.curves import curve, lag_crp, pfr
from lim.instruments.recall.events import score_events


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
