"""The workflow's tables of adapters."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from lim.instruments.base import Stored
from lim.instruments.tuning.figure import UNTUNED
from lim.instruments.tuning.measures import TEST, answers_of, change_table, curve_table, perplexity_table
from lim.store.job import Inputs
from lim.store.provenance import read_provenance


def adapters(inputs: Inputs) -> Iterator[tuple[dict[str, Any], Stored, Stored]]:
    """Each one's model, demand and seed, with the tests before it and its own run."""
    stored = {
        role: [
            (dict(one.labels), Stored(one.labels["model"], one.path, None, read_provenance(one.path)))
            for one in inputs.get(role, ())
        ]
        for role in ("untuned", "tune")
    }
    plain = {run.model: run for _, run in stored["untuned"]}
    return ((labels, plain[run.model], run) for labels, run in stored["tune"])


def tuning_table(inputs: Inputs) -> pd.DataFrame:
    """Curves, as means over seeds."""
    curves = {}
    for labels, before, after in adapters(inputs):
        curves[before.model, UNTUNED, 0] = curve_table(answers_of(before))
        curves[labels["model"], labels["demand"], labels["seed"]] = curve_table(answers_of(after))
    every = pd.concat(curves, names=["model", "demand", "seed"]).reset_index()
    groups = every.groupby(["model", "demand", *TEST, "items", "position", "n"], sort=False)
    return groups[["accuracy", "low", "high", "log_p"]].mean().assign(seeds=groups.size()).reset_index()


def runs_table(inputs: Inputs) -> pd.DataFrame:
    """A row for each adapter and test."""
    rows = []
    for labels, before, after in adapters(inputs):
        changes, text = change_table(answers_of(before), answers_of(after)), perplexity_table(before, after)
        more = {
            "perplexity_change": text["change"][0],
            "tune_run": after.folder.name,
        }
        rows.append(changes.assign(**labels, **more)[[*labels, *changes, *more]])
    return pd.concat(rows, ignore_index=True)
