"""Retrieval by position: curves, their shape, and what each remedy changed.

A trial's questions share a context or a query, so whatever spans positions takes the trial as its unit.
A request that failed has no score, and counts nowhere but in `failed`.
"""

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from lim.instruments.retrieval import PLAIN
from lim.stats.intervals import Estimate, t_interval
from lim.stats.regions import regions
from lim.stats.shares import Lowest, share

CELL = ["task", "context_length"]
#: A flat curve counts as failing everywhere up to this accuracy, and as failing nowhere from 1 less this.
FLOOR = 0.1
#: A model is reliable at a length when its accuracy is at least this, over all and in each region.
RELIABLE = 0.8
REGIONS = ("start", "middle", "end")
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
    table = _scores(answers, [*CELL, "items", "remedy", "position"])
    table = table.sort_values([*CELL, "remedy", "position"], key=_plain_first, ignore_index=True)
    later = ["items", "failed", "accuracy_strict", "tokens"]
    return table[[*CELL, *(name for name in table if name not in (*CELL, *later)), *later]]


def control_table(answers: pd.DataFrame) -> pd.DataFrame:
    return _scores(answers, ["task", "control"])


def _scores(answers: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    rows = []
    for values, asked in answers.groupby(keys, sort=False):
        group = asked[asked["correct"].notna()]
        row = {
            "n": len(group),
            **dict.fromkeys(("accuracy", "low", "high", "log_p", "log_p_low", "log_p_high"), np.nan),
        }
        if len(group):
            low, high = stats.binomtest(int(group["correct"].sum()), len(group)).proportion_ci(method="exact")
            row |= {"accuracy": group["correct"].mean(), "low": low, "high": high}
            row |= dict(zip(("log_p", "log_p_low", "log_p_high"), t_interval(group["log_p"]), strict=True))
        row |= {"cut": int(group["cut"].sum()), "failed": len(asked) - len(group)}
        row |= {"accuracy_strict": group["correct_strict"].astype(float).mean(), "tokens": group["tokens"].mean()}
        rows.append(dict(zip(keys, values, strict=True)) | row)
    return pd.DataFrame(rows)


def mean_difference(differences: Any, measure: str, tests: int = 1) -> Estimate:
    """The mean of per-trial differences, with an interval that holds for `tests` comparisons at once.

    Differences in accuracy are often all alike, which would give no width at all. So they are joined by
    two imaginary trials, half of one at each extreme and one at zero (Agresti and Min's adjustment).
    """
    values = np.asarray(differences, dtype=float)
    if not (count := len(values := values[~np.isnan(values)])):
        return Estimate(np.nan)
    mean = float(values.mean())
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
    """For each task, length and measure of the plain model: the shape, its size and the worst position.

    `gap_low` is how far some region surely lies below another. That holds for all tasks and lengths at once.
    A curve with a position at which every request failed has no row.
    """
    rows, cells = [], list(_cells(answers[answers["remedy"] == PLAIN]))
    for labels, plain in cells:
        grids = {m: plain.pivot(index="trial", columns="position", values=c).astype(float) for m, c in MEASURES.items()}
        for measure, grid in grids.items():
            if (means := grid.mean()).isna().any():
                continue
            worst = np.lexsort([grids["log_p"].mean(), means.round(6)])[0]  # the log-probability breaks ties
            extremes = {"worst_position": means.index[worst], "worst": means.iloc[worst], "best": means.max()}
            parts = {name: _mean(grid.iloc[:, own]) for name, own in regions(1, len(means))._asdict().items()}
            parts = {name: part for name, part in parts.items() if not np.isnan(part).all()}
            shape = _shape(grid, parts, measure, worst)
            gaps = (
                mean_difference(one - other, measure, 3 * len(cells)) for one, other in permutations(parts.values(), 2)
            )
            extremes["gap_low"] = pd.Series([gap.low for gap in gaps]).max()
            if measure == "accuracy":
                extremes["weakest_low"] = _weakest(grid).low
            rows.append({**labels, "measure": measure, "trials": len(grid), "mean": means.mean(), **shape, **extremes})
    sizes = ["shape", "lower", "higher", "size", "low", "high", *REGIONS]
    columns = [*CELL, "items", "measure", "trials", "mean", *sizes, "worst_position", "worst", "best"]
    return pd.DataFrame(rows, columns=[*columns, "gap_low", "weakest_low"])


def _mean(grid: pd.DataFrame) -> np.ndarray:
    """Each trial's mean over those of the positions that have a score."""
    return grid.mean(axis="columns").to_numpy(dtype=float)


def _weakest(grid: pd.DataFrame) -> Estimate:
    """The accuracy in the region where it is lowest."""
    parts = (grid.iloc[:, own].to_numpy() for own in regions(1, grid.shape[1]))
    shares = [share(np.nan_to_num(part), np.zeros(len(part)), ~np.isnan(part)) for part in parts if part.size]
    return Lowest(shares).estimate()


def _shape(grid: pd.DataFrame, parts: dict[str, np.ndarray], measure: str, worst: int) -> dict[str, Any]:
    """From [trial, position]. `size` is how far the places named `lower` lie below those named `higher`."""
    count, overall = grid.shape[1], grid.mean().mean()
    means = {name: np.nanmean(parts[name]) if name in parts else np.nan for name in REGIONS}
    # Three pairs of regions and the worst position are looked at, and share the 5% of false alarms.
    gaps = {(a, b): mean_difference(parts[b] - parts[a], measure, tests=4) for a, b in permutations(parts, 2)}
    clear = {pair for pair, gap in gaps.items() if gap.low > 0}
    dip = _mean(grid.drop(columns=grid.columns[worst])) - grid.iloc[:, worst].to_numpy()
    shape, pairs = next(((name, pairs) for name, pairs in _SHAPES if pairs <= clear), ("uneven", set()))
    if not pairs or shape in ("rises", "falls"):
        pairs = {max(clear or gaps, key=lambda pair: gaps[pair].value)}
    lower, higher = ([name for name in parts if name in side] for side in zip(*pairs, strict=True))
    difference = np.mean([parts[name] for name in higher], axis=0) - np.mean([parts[name] for name in lower], axis=0)
    if not clear:
        if mean_difference(dip, measure, tests=4 * count).low > 0:
            shape, lower, higher, difference = "dip", ["worst position"], ["other positions"], dip
        elif measure == "accuracy" and overall <= FLOOR:
            shape = "fails_everywhere"
        elif measure == "accuracy" and np.nanmin([*means.values()]) >= 1 - FLOOR <= overall:
            shape = "fails_nowhere"
        else:
            shape = "no_clear_effect"
    size = dict(zip(("size", "low", "high"), mean_difference(difference, measure), strict=True))
    return {"shape": shape, "lower": " and ".join(lower), "higher": " and ".join(higher), **size, **means}


def remedy_table(answers: pd.DataFrame) -> pd.DataFrame:
    """Each remedy against the plain model on the very same questions, over all positions.

    A curve's intervals hold for all its remedies at once.
    """
    columns = [*CELL, "items", "remedy", "measure", "trials", "plain", "remedied", "change", "low", "high", "effect"]
    rows = []
    for labels, cell in _cells(answers):
        for remedy in (tried := cell.loc[cell["remedy"] != PLAIN, "remedy"].unique()):
            for measure, column in MEASURES.items():
                after, before = paired(cell, remedy, column)
                if len(after):
                    change = mean_difference(after - before, measure, len(tried))
                    effect = "helped" if change.low > 0 else "hurt" if change.high < 0 else "unclear"
                    means = [len(after), before.mean(), after.mean()]
                    rows.append([*labels.values(), remedy, measure, *means, *change, effect])
    return pd.DataFrame(rows, columns=columns)


def paired(answers: pd.DataFrame, remedy: str, column: str = "correct") -> np.ndarray:
    """[2, trial]: the mean score with the remedy and without, over the questions that have both."""
    keys = [*CELL, "trial", "position"]
    tried, plain = (answers.loc[answers["remedy"] == name, [*keys, column]] for name in (remedy, PLAIN))
    both = tried.merge(plain, on=keys).dropna().set_index("trial").iloc[:, -2:]
    return both.astype(float).groupby("trial").mean().to_numpy().T


def cost_table(costs: pd.DataFrame) -> pd.DataFrame:
    """What one question takes when it shares no pass with another, and that as a multiple of the plain model's."""
    table = costs.groupby([*CELL, "remedy"], sort=False).agg({"tokens": "mean", "seconds": "median"})
    plain = table[table.index.get_level_values("remedy") == PLAIN].droplevel("remedy")
    ratios = table / plain.reindex(table.index.droplevel("remedy")).to_numpy()
    return table.join(ratios.add_suffix("_ratio")).reset_index()


def _cells(answers: pd.DataFrame) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    for values, rows in answers.groupby([*CELL, "items"]):
        yield dict(zip([*CELL, "items"], values, strict=True)), rows


def _plain_first(column: pd.Series) -> pd.Series:
    return column.replace(PLAIN, "") if column.name == "remedy" else column
