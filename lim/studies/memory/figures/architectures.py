"""Free recall by the encoder-decoder models: a recurrent one and T5."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import Drawing, panels
from lim.studies.memory.figures.memory_panels import Sheet

_MEASURES = {"spc": "recall", "pfr": "first recall", "crp": "step to the next recall"}


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    runs = curves.groupby(["model", "condition"], sort=False)
    figure, axes = panels("Free recall in other architectures", len(runs), 3, (3.6, 2.5))
    sheet = Sheet(figure, palette)
    for ((model, condition), rows), row in zip(runs, axes, strict=True):
        name = model if condition == "default" else f"{model}, {condition}"
        for panel, (measure, what) in zip(row, _MEASURES.items(), strict=True):
            sheet.measure(panel, rows, measure, f"{name}: {what}")
    return sheet.finish(curves, "Exact: the model's probabilities at the first step.")
