"""One sweep: recall by position at each value, and how its summaries move along the dial."""

import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from lim.plots.style import Drawing, band, label, panels, reference
from lim.studies.memory.figures.summary_panels import rows_of, run_title, sample_note, summary

_CURVES = {"accuracy": "Accuracy", "pfr": "P(first recall)", "demand": "Share of training cues"}
#: More rows than this would be unreadable; the table has them all.
_MOST_ROWS = 8


def draw(points: pd.DataFrame, experiment: str, note: str = "") -> Drawing:
    key, groups = points["key"].iloc[0], list(points.groupby(["model", "task", "others"], sort=False))
    shown = [(others, rows, _summaries(rows)) for (_, _, others), rows in groups[:_MOST_ROWS]]
    columns = 2 + max(len(names) for _, _, names in shown)
    figure, grid = panels(f"The dial '{experiment}': {key}", len(shown), columns, size=(2.9, 2.7))
    plotted = []
    for (others, rows, names), row in zip(shown, grid, strict=True):
        segment = rows_of(rows, "mean_accuracy")["segment"].iloc[0]
        tested = rows[rows["segment"] == segment]
        plotted.append(_curves(row[0], tested, "accuracy", run_title(rows, others)))
        if segment == "completion":
            trained = rows[rows["segment"] == "completion_trained"]
            plotted.append(_curves(row[1], trained if len(trained) else tested, "demand", "Demand"))
        else:
            plotted.append(_curves(row[1], tested, "pfr", f"First recall, {tested['decoding'].iloc[0]}"))
        row[1].legend(title=key, fontsize="small")
        for axes, name in zip(row[2:], names, strict=False):
            plotted.append(summary(axes, rows, name, "value", key))
            if name in ("primacy", "middle_peak", "drop"):
                axes.legend()
        for axes in row[2 + len(names) :]:
            axes.set_visible(False)
    more = f"{len(groups) - len(shown)} more rows are in the table." if len(groups) > len(shown) else ""
    return Drawing(figure, pd.concat(plotted, ignore_index=True), sample_note(points, more, note))


def _summaries(rows: pd.DataFrame) -> list[str]:
    """Those that the runs give. Sinks take the place of the U, except under pooled scoring, which gives our U."""
    shape = ["u_depth", "pooled_u_depth"] if len(rows_of(rows, "primacy")) else ["middle_peak", "u_depth"]
    if len(rows_of(rows, "highest_alpha")):
        shape = ["pooled_u_depth", "highest_alpha", "drop"]
    wanted = ["mean_accuracy", "primacy", *shape]
    return [name for name in wanted if len(rows_of(rows, name))]


def _curves(axes: Axes, rows: pd.DataFrame, measure: str, title: str) -> pd.DataFrame:
    rows = rows[rows["measure"] == measure]
    values = rows.groupby("value", sort=False)
    for index, (value, line) in enumerate(values):
        colour = colormaps["plasma"](0.85 * index / max(1, len(values) - 1))
        band(axes, line, "x", "p", color=colour, linestyle="-" if line["learned"].all() else "--", label=value)
    if measure == "pfr" and rows["list_length"].nunique() == 1:
        reference(axes, 1 / rows["list_length"].iloc[0], "chance")
    axes.set_ylim(0, 1.05 if measure == "accuracy" else min(1.05, axes.get_ylim()[1]))
    label(axes, title, "Serial position", _CURVES[measure])
    return rows
