"""From stored traces to tables, sentences and the figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lim.instruments.base import Stored
from lim.instruments.trace.measures import CURVE, PROMPT, curves
from lim.instruments.trace.summary import describe, describe_doubts

if TYPE_CHECKING:
    from lim.plots.style import Drawing

PARQUET = ("traces",)
#: The tables that the figure draws.
DRAWN = ("trace", "trace_outcomes", "trace_effects", "trace_heads", "trace_patching")
#: A model without attention has no rows of heads, and a run may patch nothing.
_MAY_BE_ABSENT = {"heads": ("head", "conductance", "attention"), "patching": ("effect",)}


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    stored = {file.stem: pd.read_parquet(file) for file in run.folder.glob("*.parquet")}
    for name, columns in _MAY_BE_ABSENT.items():
        stored.setdefault(name, stored["regions"][[*CURVE, *PROMPT, "layer"]][:0].assign(**dict.fromkeys(columns, 0.0)))
    found: dict[str, list[pd.DataFrame]] = {}
    for labels, curve in curves(stored):
        own = (curve.by_position(), curve.by_outcome(), curve.effects(), curve.by_head(), curve.beside_patching())
        for name, table in zip((*DRAWN, "traces"), (*own, curve.prompts), strict=True):
            first = [*labels, *(column for column in ("position", "outcome") if column in table and name != "traces")]
            found.setdefault(name, []).append(table.assign(**labels)[list(dict.fromkeys([*first, *table]))])
    return {name: pd.concat(parts, ignore_index=True) for name, parts in found.items()}


def doubts(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    return list(describe_doubts(tables["traces"], run.facts["untraced"]))


def summary(run: Stored, tables: dict[str, pd.DataFrame]) -> list[str]:
    return [*doubts(run, tables), *describe(tables)]


def figures(_runs: Sequence[Stored], tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    from lim.instruments.trace.figure import draw

    return {"trace": draw(**{name: tables[name] for name in DRAWN})}
