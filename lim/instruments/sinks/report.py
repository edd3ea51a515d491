"""A model's alphas as a table, a sentence and a figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lim.instruments.base import Stored

if TYPE_CHECKING:
    from lim.plots.style import Drawing


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    return {"sinks": pd.read_csv(run.folder / "sinks.csv", dtype={"alpha": float, "share_above": float})}


def summary(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    return [describe_sinks(tables["sinks"], run.settings.threshold)]


def figures(runs: Sequence[Stored], _tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    return {f"sinks_{number}": figure(run) for number, run in enumerate(runs, 1)}


def figure(run: Stored) -> "Drawing":
    from lim.instruments.sinks.figure import draw

    attention = pd.read_parquet(run.folder / "attention.parquet")
    return draw(tables(run)["sinks"], attention, run.model, run.settings.threshold, run.facts["samples"])


def describe_sinks(sinks: pd.DataFrame, threshold: float) -> str:
    """How many heads pass the threshold, and the measure of Gu et al. (2024)."""
    passed = sinks[sinks["alpha"] > threshold]
    if len(passed):
        where = f"in {passed['layer'].nunique()} of {sinks['layer'].nunique()} layers"
        found = f"Attention sinks (alpha above {threshold:g}): {len(passed)} of {len(sinks)} heads, {where}."
    else:
        found = f"No head is an attention sink at {threshold:g}; the highest alpha is {sinks['alpha'].max():.2f}."
    found += " Alpha is a head's mean attention to the first token."
    return f"{found} Of all heads and samples, {sinks['share_above'].mean():.0%} give the first token more than 0.3."
