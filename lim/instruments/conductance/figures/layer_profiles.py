"""Each layer's share of conductance by position, for every model and text."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import (
    LAST_LAYER,
    interval_note,
    layer_key,
    no_data,
    profile_lines,
    sample_note,
    text_grid,
)
from lim.plots.style import Drawing

TITLE = "Where each layer draws from"


def draw(profile: pd.DataFrame) -> Drawing:
    if profile.empty:
        return no_data(TITLE, profile)
    figure, models = text_grid(TITLE, profile, size=(3.2, 3.0))
    for rows, block, cells in models:
        for title, own, (axes,) in cells:
            profile_lines(axes, own, title)
        lows, highs = zip(*(axes.get_ylim() for _, _, (axes,) in cells), strict=True)
        for axes in block.flat:
            axes.set_ylim(min(lows), max(highs))
        layer_key(figure, block, rows["layer"].max())
    return Drawing(figure, profile, sample_note(profile, interval_note(profile), LAST_LAYER, "It is dashed."))
