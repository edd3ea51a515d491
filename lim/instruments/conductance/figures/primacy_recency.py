"""The share of the start and of the end of the window, by depth."""

from typing import Any

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import LAST_LAYER, by, interval_note, no_data, sample_note
from lim.instruments.conductance.word_scores import MIN_CONVERGED
from lim.plots.style import Drawing, band, colours, label, panels, reference

TITLE = "Recency and primacy by depth"


def draw(primacy_recency: pd.DataFrame) -> Drawing:
    table = primacy_recency
    if table.empty:
        return no_data(TITLE, table)
    table = table.assign(depth=table["layer"] / table.groupby("model")["layer"].transform("max"))
    figure, grid = panels(TITLE, 1, 2, size=(3.9, 3.0))
    colour, alone = colours(table["model"]), table["model"].nunique() == 1
    for axes, measure, end in zip(grid[0], ("recency", "primacy"), ("last", "first"), strict=True):
        for model, line in by(table[table["measure"] == measure], "model"):
            look: dict[str, Any] = {"color": colour[model], "marker": "o", "label": model}
            if line["converged"].min() < MIN_CONVERGED:
                look |= {"linestyle": ":", "markerfacecolor": "white", "label": f"{model} (not converged)"}
            band(axes, line, "layer" if alone else "depth", "share", **look)
        reference(axes, table["uniform"].iloc[0], "uniform")
        x = "layer" if alone else "relative depth (layer / layers)"
        label(axes, measure.capitalize(), x, f"share of the window's {end} fifth", whole_x=alone)
    grid[0, 0].legend()
    return Drawing(figure, table, sample_note(table, "Natural texts pooled.", interval_note(table), LAST_LAYER))
