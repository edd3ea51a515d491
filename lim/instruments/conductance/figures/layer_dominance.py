"""The layer that scores a word highest, by position and by part of speech."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import by, dominance_bars, layer_key, no_data, sample_note
from lim.plots.style import Drawing, panels

TITLE = "Which layer dominates"
_PANELS = {
    ("position", "shares"): "by position",
    ("position", "signed shares"): "on signed shares",
    ("position", "unnormalised"): "on unnormalised scores",
    ("tag", "shares"): "by part of speech",
}


def draw(dominance: pd.DataFrame) -> Drawing:
    if dominance.empty:
        return no_data(TITLE, dominance, "It takes finite scores in two layers to compare them.")
    table = dominance[dominance["by"] != "text"].drop(columns="text")
    shown = {kind: title for kind, title in _PANELS.items() if (table["by"] == kind[0]).any()}
    models = by(table, "model")
    figure, grid = panels(TITLE, 2 * len(models), len(shown), size=(3.2, 2.8))
    for index, (model, rows) in enumerate(models):
        block = grid[2 * index : 2 * index + 2]
        for line, last_layer in zip(block, (False, True), strict=True):
            for axes, ((x, scores), title) in zip(line, shown.items(), strict=True):
                own = rows[(rows["by"] == x) & (rows["scores"] == scores) & (rows["last_layer"] == last_layer)]
                if len(own):
                    dominance_bars(
                        axes, own, f"{model}: {title}\n{'with' if last_layer else 'without'} the last layer", x
                    )
        layer_key(figure, block, rows["layers"].iloc[0])
    caveat = "The last layer has the whole share of the last position by construction. Tags leave out scrambled text."
    return Drawing(figure, table, sample_note(table, caveat))
