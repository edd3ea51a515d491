"""Layer profiles of pretrained models, beside those of the same architectures with random weights."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import (
    LAST_LAYER,
    by,
    doubt_note,
    layer_key,
    no_data,
    profile_lines,
    trust,
)
from lim.plots.style import PALETTE, Drawing, band, label, panels, reference

TITLE = "Is the profile learned, or built in?"


def draw(random_twins: pd.DataFrame) -> Drawing:
    table = random_twins
    if table.empty:
        return no_data(TITLE, table)
    figure, grid = panels(TITLE, table["model"].nunique(), 5, size=(3.0, 2.9))
    for (model, rows), row in zip(by(table, "model"), grid, strict=True):
        layers = int(rows["layer"].max())
        for axes, colour, (weights, own) in zip(row, PALETTE, by(rows, "weights"), strict=False):
            profile_lines(axes, own[own["measure"] == "share"], f"{model}, {weights} weights\n{trust(own)}")
            for side, measure in zip(row[2:], ("recency", "primacy", "r"), strict=True):
                if len(line := own[(own["measure"] == measure) & (own["layer"] < layers)]):
                    band(side, line, "layer", "mean", color=colour, marker="o", label=weights)
        layer_key(figure, row[1], layers)
        for axes, measure, end in zip(row[2:], ("Recency", "Primacy"), ("last", "first"), strict=False):
            reference(axes, rows["uniform"].iloc[0], "uniform")
            label(axes, measure, "layer", f"share of the {end} fifth of positions")
        reference(row[4], 0, "unrelated")
        label(row[4], "Agreement", "layer", "r between random and pretrained")
        row[2].legend(title="weights")
    first, seeds = table.iloc[0], table["seeds"].max()
    note = f"Windows of {first['window_size']} words, {first['score']} scores, texts pooled. Bands: 95% block bootstrap"
    note += f"; for random weights, a t-interval over {seeds} seeds." if seeds > 1 else "."
    return Drawing(figure, table, f"{note} {doubt_note(table)} {LAST_LAYER}")
