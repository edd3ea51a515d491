"""The dominant layer at each position, text by text."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import dominance_bars, layer_key, no_data, sample_note, text_grid
from lim.plots.style import Drawing

TITLE = "Which layer dominates, text by text"


def draw(dominance: pd.DataFrame) -> Drawing:
    if dominance.empty:
        return no_data(TITLE, dominance, "It takes finite scores in two layers to compare them.")
    table = dominance[dominance["by"] == "text"].dropna(axis="columns", how="all")
    figure, models = text_grid(TITLE, table, stacked=2, size=(3.2, 2.5))
    for rows, block, cells in models:
        for title, own, (without, including) in cells:
            dominance_bars(without, own[~own["last_layer"]], f"{title}\nwithout the last layer")
            dominance_bars(including, own[own["last_layer"]], "with the last layer")
        layer_key(figure, block, rows["layers"].iloc[0])
    caveat = "The last layer has the whole share of the last position by construction."
    return Drawing(figure, table, sample_note(table, caveat))
