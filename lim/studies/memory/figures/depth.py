"""The depth of the U over a sweep's snapshots, under each scoring and decoding."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from lim.plots.style import Drawing, band, label, panels, reference, shared_legend
from lim.studies.memory.figures.summary_panels import SUMMARIES, run_title, sample_note

_MEASURES = ("mean_accuracy", "u_depth", "pooled_u_depth")


def draw(points: pd.DataFrame, experiment: str, note: str = "") -> Drawing:
    points = points[points["measure"].isin(_MEASURES)].assign(learned=lambda rows: rows["learned_by_then"])
    measures = [name for name in _MEASURES if name in set(points["measure"])]
    groups = points.groupby(["model", "task", "decoding"], sort=False)
    figure, grid = panels(f"The U during training: '{experiment}'", len(groups), len(measures), sharey="col")
    for ((_, _, decoding), rows), row in zip(groups, grid, strict=True):
        for axes, measure in zip(row, measures, strict=True):
            _lines(axes, rows[rows["measure"] == measure], measure, list(points["condition"].unique()))
        row[0].set(title=run_title(rows, decoding), ylim=(0, 1.05))
    shared_legend(figure)
    pooled = "Pooled scoring counts an item that is in either response." * ("pooled_u_depth" in measures)
    return Drawing(figure, points, sample_note(points, pooled, note).replace(" and dashed lines", ""))


def _lines(axes: Axes, rows: pd.DataFrame, measure: str, conditions: list[str]) -> None:
    title, y_name, bar = SUMMARIES[measure]
    for condition, line in rows.groupby("condition", sort=False):
        colour = colormaps["plasma"](0.85 * conditions.index(str(condition)) / max(1, len(conditions) - 1))
        band(axes, line, "step", "p", color=colour, marker="o", markersize=4, label=condition)
        early = line[~line["learned"]]
        axes.plot(early["step"], early["p"], "o", color=colour, markersize=4, markerfacecolor="white")
    if bar:
        reference(axes, *bar)
    label(axes, title, "Training step", y_name)
