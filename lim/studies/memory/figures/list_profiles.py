"""Layer profiles over the list, for models trained on each memory demand, before and after training."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import doubt, doubt_note, no_data
from lim.plots.style import Drawing, band, label, layer_scale, panels, reference
from lim.studies.memory.figures.summary_panels import run_title, sample_note

TITLE = "Layer profiles of models trained on each demand"
_MOST_COLUMNS = 8


def draw(points: pd.DataFrame, experiment: str, note: str = "") -> Drawing:
    shares = points[points["measure"] == "share"]
    if shares.empty:
        return no_data(TITLE, shares, "No list has finite scores.")
    groups = list(shares.groupby(["model", "task", "condition", "segment"], sort=False))[:_MOST_COLUMNS]
    figure, grid = panels(f"{TITLE}: '{experiment}'", 2, len(groups), size=(3.1, 2.7), sharey=True)
    plotted = []
    for ((_, _, condition, segment), rows), column in zip(groups, grid.T, strict=True):
        scale = layer_scale(int(rows["layer"].max()) + 1)
        for axes, step in zip(column, rows["step"].agg(["min", "max"]), strict=True):
            plotted.append(own := rows[rows["step"] == step])
            for layer, line in own.groupby("layer"):
                style = "-" if line["learned"].all() else "--"
                band(axes, line, "x", "p", color=scale.to_rgba(layer), linestyle=style, label=f"layer {layer:.0f}")
            reference(axes, 1 / own["list_length"].iloc[0], "uniform")
            doubt(axes, own)
            title = run_title(own, "" if condition == "default" else condition, f"{segment} response")
            trust = f"step {step}; {own['profiled'].iloc[0]:.0f} lists, {own['converged'].iloc[0]:.0%} converged"
            label(axes, f"{title}\n{trust}", "Serial position", "Share of the layer's conductance")
    grid[0, 0].set_ylim(bottom=0)
    grid[0, 0].legend()
    more = (
        "Absolute scores for the response's first item, from a zero baseline. The last layer reads only the last token."
    )
    shown = pd.concat(plotted, ignore_index=True)
    sample = shown.assign(trials=shown["profiled"].astype(int))
    return Drawing(figure, shown, sample_note(sample, more, doubt_note(shown), note))
