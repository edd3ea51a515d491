"""How alike the profiles of different texts are, layer by layer."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import (
    CROSSES,
    LAST_LAYER,
    by,
    consistency_lines,
    interval_note,
    no_data,
    sample_note,
    trust,
)
from lim.plots.style import Drawing, panels

TITLE = "Do profiles depend on the text?"


def draw(text_consistency: pd.DataFrame) -> Drawing:
    if text_consistency.empty:
        return no_data(TITLE, text_consistency, "It takes the profiles of two texts to compare them.")
    table = text_consistency[text_consistency["pairs"] != "all"]
    models = by(table, "model")
    figure, grid = panels(TITLE, 1, len(models), size=(3.6, 3.0), sharey=True)
    named: set[str] = set()
    for axes, (model, rows) in zip(grid[0], models, strict=True):
        consistency_lines(axes, rows, f"{model}\n{trust(rows)}", legend=not named.issuperset(rows["pairs"]))
        named.update(rows["pairs"])
    return Drawing(figure, table, sample_note(table, interval_note(table), CROSSES, LAST_LAYER))
