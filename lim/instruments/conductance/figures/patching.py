"""Profiles from activation patching beside those from conductance."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import (
    LAST_LAYER,
    by,
    interval_note,
    layer_key,
    no_data,
    profile_lines,
    sample_note,
    trust,
)
from lim.plots.style import Drawing, band, label, panels

TITLE = "A second opinion: activation patching"


def draw(patching: pd.DataFrame) -> Drawing:
    if patching.empty:
        return no_data(TITLE, patching)
    runs = [(model, text, own) for model, rows in by(patching, "model") for text, own in by(rows, "text")]
    figure, grid = panels(TITLE, len(runs), 3, size=(3.6, 3.0))
    for (left, middle, right), (model, text, rows) in zip(grid, runs, strict=True):
        methods = dict(by(rows, "method"))
        profile_lines(left, methods["conductance"], f"{model}: {text}, conductance\n{trust(rows)}")
        profile_lines(middle, methods["patching"], "Patching\nsize of the effect on the logit")
        layer_key(figure, [left, middle], rows["layer"].max())
        agreement = rows.drop_duplicates("layer").assign(low=rows["r_low"], high=rows["r_high"])
        band(right, agreement, "layer", "r", marker="o")
        label(right, "Agreement", "layer", "r between the two profiles")
    return Drawing(figure, patching, sample_note(patching, interval_note(patching), LAST_LAYER))
