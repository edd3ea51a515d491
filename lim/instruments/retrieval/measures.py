"""Retrieval by position: curves, their shape, and what each remedy changed.

A trial's questions share a context or a query, so whatever spans positions takes the trial as its unit.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lim.stats.intervals import Estimate, t_interval
from lim.stats.regions import regions

PLAIN = "none"
CELL = ["task", "context_length"]
#: A flat curve counts as failing everywhere up to this accuracy, and as failing nowhere from 1 less this.
FLOOR = 0.1
#: Each measure's column in the answers.
MEASURES = {"accuracy": "correct", "log_p": "log_p"}
#: The first entry whose pairs (lower, higher) are all clear names the shape.
_SHAPES = (
    ("loses_middle", {("middle", "start"), ("middle", "end")}),
    ("loses_ends", {("start", "middle"), ("end", "middle")}),
    ("rises", {("start", "middle"), ("middle", "end")}),
    ("falls", {("middle", "start"), ("end", "middle")}),
    ("loses_start", {("start", "middle"), ("start", "end")}),
    ("loses_end", {("end", "start"), ("end", "middle")}),
    ("favours_start", {("middle", "start"), ("end", "start")}),
    ("favours_end", {("start", "end"), ("middle", "end")}),
)


def retrieval_table(answers: pd.DataFrame) -> pd.DataFrame:
    """Accuracy with Clopper and Pearson's interval, and the answer's mean log-probability with Student's."""
    keys, rows = [*CELL, "items", "remedy", "position"], []
    for values, group in answers.groupby(keys, sort=False):
        low, high = stats.binomtest(int(group["correct"].sum()), len(group)).proportion_ci(method="exact")
        accuracy = {"n": len(group), "accuracy": group["correct"].mean(), "low": low, "high": high}
        log_p = dict(zip(("log_p", "log_p_low", "log_p_high"), t_interval(group["log_p"]), strict=True))
        rows.append({**dict(zip(keys, values, strict=True)), **accuracy, **log_p, "cut": int(group["cut"].sum())})
    table = pd.DataFrame(rows).sort_values([*CELL, "remedy", "position"], key=_plain_first, ignore_index=True)
    return table[[*CELL, *(name for name in table if name not in (*CELL, "items")), "items"]]


def mean_difference(differences: Any, measure: str, tests: int = 1) -> Estimate:
    """The mean of per-trial differences, with an interval that holds for `tests` comparisons at once.

    Differences in accuracy are often all alike, which would give no width at all. So they are joined by
    two imaginary trials, half of one at each extreme and one at zero (Agresti and Min's adjustment).
    """
    values = np.asarray(differences, dtype=float)
    mean, count = float(values.mean()), len(values)
    if count < 2:
        return Estimate(mean)
    centre, error = mean, values.std(ddof=1) / np.sqrt(count)
    if measure == "accuracy":
        centre = values.sum() / (count + 2)
        error = np.sqrt(((values @ values + 1) / (count + 2) - centre**2) / (count + 2))
    half = stats.t.isf(0.025 / tests, count - 1) * error
    # Logits differ in the fifth digit from one way of computing them to another, which is no effect.
    half, bound = max(half, 1e-3), 1 if measure == "accuracy" else np.inf
    return Estimate(mean, float(max(-bound, min(mean, centre - half))), float(min(bound, max(mean, centre + half))))


def shape_table(answers: pd.DataFrame) -> pd.DataFrame:
    """For each task, length and measure of the plain model: the shape, its size and the worst position."""
    rows = []
    for labels, plain in _cells(answers[answers["remedy"] == PLAIN]):
        grids = {m: plain.pivot(index="trial", columns="position", values=c).astype(float) for m, c in MEASURES.items()}
        for measure, grid in grids.items():
            means = grid.mean()
            worst = np.lexsort([grids["log_p"].mean(), means.round(6)])[0]  # the log-probability breaks ties
            extremes = {"worst_position": means.index[worst], "worst": means.iloc[worst], "best": means.max()}
            shape = _shape(grid.to_numpy(), measure, worst)
            rows.append({**labels, "measure": measure, "trials": len(grid), "mean": means.mean(), **shape, **extremes})
    return pd.DataFrame(rows)


def _shape(grid: np.ndarray, measure: str, worst: int) -> dict[str, Any]:
    """From [trial, position]. `size` is how far the places named `lower` lie below those named `higher`."""
    count = grid.shape[1]
    parts = {name: grid[:, own].mean(axis=1) for name, own in regions(1, count)._asdict().items() if grid[:, own].size}
    means = {name: parts[name].mean() if name in parts else np.nan for name in ("start", "middle", "end")}
    # Three pairs of regions and the worst position are looked at, and share the 5% of false alarms.
    gaps = {(a, b): mean_difference(parts[b] - parts[a], measure, tests=4) for a, b in permutations(parts, 2)}
    clear = {pair for pair, gap in gaps.items() if gap.low > 0}
    dip = np.delete(grid, worst, axis=1).mean(axis=1) - grid[:, worst]
    shape, pairs = next(((name, pairs) for name, pairs in _SHAPES if pairs <= clear), ("uneven", set()))
    if not pairs or shape in ("rises", "falls"):
        pairs = {max(clear or gaps, key=lambda pair: gaps[pair].value)}
    lower, higher = ([name for name in parts if name in side] for side in zip(*pairs, strict=True))
    difference = np.mean([parts[name] for name in higher], axis=0) - np.mean([parts[name] for name in lower], axis=0)
    if not clear:
        if mean_difference(dip, measure, tests=4 * count).low > 0:
            shape, lower, higher, difference = "dip", ["worst position"], ["other positions"], dip
        elif measure == "accuracy" and grid.mean() <= FLOOR:
            shape = "fails_everywhere"
        elif measure == "accuracy" and min(part.mean() for part in parts.values()) >= 1 - FLOOR <= grid.mean():
            shape = "fails_nowhere"
        else:
            shape = "no_clear_effect"
    size = dict(zip(("size", "low", "high"), mean_difference(difference, measure), strict=True))
    return {"shape": shape, "lower": " and ".join(lower), "higher": " and ".join(higher), **size, **means}


def remedy_table(answers: pd.DataFrame) -> pd.DataFrame:
    """Each remedy against the plain model on the very same questions, over all positions."""
    columns = [*CELL, "items", "remedy", "measure", "trials", "plain", "remedied", "change", "low", "high", "effect"]
    rows = []
    for labels, cell in _cells(answers):
        plain = cell[cell["remedy"] == PLAIN]
        for remedy, tried in cell[cell["remedy"] != PLAIN].groupby("remedy", sort=False):
            both = tried.merge(plain, on=["trial", "position"], suffixes=("", "_plain"))
            for measure, column in MEASURES.items():
                after, before = both.groupby("trial")[[column, f"{column}_plain"]].mean().to_numpy().T
                change = mean_difference(after - before, measure)
                effect = "helped" if change.low > 0 else "hurt" if change.high < 0 else "unclear"
                rows.append(
                    [*labels.values(), remedy, measure, len(after), before.mean(), after.mean(), *change, effect]
                )
    return pd.DataFrame(rows, columns=columns)


def _cells(answers: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, rows in answers.groupby([*CELL, "items"]):
        yield dict(zip([*CELL, "items"], values, strict=True)), rows


def _plain_first(column: pd.Series) -> pd.Series:
    return column.replace(PLAIN, "") if column.name == "remedy" else column
