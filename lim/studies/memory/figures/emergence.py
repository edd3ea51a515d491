"""Recall, primacy, recency, sinks and layer profiles over a run's snapshots."""

import pandas as pd
from matplotlib.axes import Axes

from lim.instruments.conductance.figures.layer_panels import doubt, doubt_note
from lim.plots.style import Drawing, band, label, layer_scale, nothing_to_show, panels, reference
from lim.studies.memory.figures.summary_panels import run_title, sample_note, summary

_SUMMARIES = ("mean_accuracy", "primacy", "recency", "highest_alpha")
_MOST_ROWS = 8


def draw(points: pd.DataFrame, experiment: str, note: str = "") -> Drawing:
    groups = list(points.groupby(["model", "task", "condition"], sort=False))[:_MOST_ROWS]
    profiled = ("primacy", "recency") * bool(points["measure"].str.startswith("layer_").any())
    figure, grid = panels(f"Emergence during training: '{experiment}'", len(groups), 4 + len(profiled), size=(2.8, 2.6))
    plotted = []
    for ((_, _, condition), rows), row in zip(groups, grid, strict=True):
        plotted += [
            summary(axes, rows, name, "step", "Training step") for axes, name in zip(row, _SUMMARIES, strict=False)
        ]
        row[0].set_title(run_title(rows, "" if condition == "default" else condition))
        tested = rows[rows["segment"] == rows["segment"].iloc[0]]
        plotted += [_layers(axes, tested, name) for axes, name in zip(row[4:], profiled, strict=True)]
    for axes in grid[0, 1::3]:
        if axes.get_legend_handles_labels()[0]:
            axes.legend()
    more = "Layer panels: conductance at the first or last fifth of the list, as the response begins." * bool(profiled)
    notes = ("Whether a run learned is judged at its last step.", more, doubt_note(points), note)
    return Drawing(figure, pd.concat(plotted, ignore_index=True), sample_note(points, *notes))


def _layers(axes: Axes, points: pd.DataFrame, name: str) -> pd.DataFrame:
    rows, steps = points[points["measure"] == f"layer_{name}"], list(points["step"].unique())
    label(axes, f"{name.capitalize()} of the layers", "Training step", "Share of conductance / uniform", whole_x=False)
    if rows.empty:
        nothing_to_show(axes, "Profiles need a GPT-2 or Llama of two layers or more.")
        return rows
    scale = layer_scale(int(rows["layer"].max()) + 1)
    for layer, line in rows.assign(place=rows["step"].map(steps.index)).groupby("layer"):
        band(axes, line, "place", "p", color=scale.to_rgba(layer), marker="o", label=f"layer {layer:.0f}")
    reference(axes, 1, "uniform")
    axes.set_xticks(range(len(steps)), map(str, steps))
    axes.set_ylim(0, max(2, axes.get_ylim()[1]))
    doubt(axes, rows)
    return rows
