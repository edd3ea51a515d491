"""The mean and variance of every layer's share at every position."""

import pandas as pd
from matplotlib.colors import LogNorm, Normalize

from lim.instruments.conductance.figures.layer_panels import (
    LAST_LAYER,
    doubt,
    log_limits,
    no_data,
    plain_log_ticks,
    sample_note,
    text_grid,
)
from lim.plots.style import Drawing, label, nothing_to_show, whole_ticks

TITLE = "Mean and variance of each layer's share"


def draw(profile: pd.DataFrame) -> Drawing:
    if profile.empty:
        return no_data(TITLE, profile)
    figure, models = text_grid(TITLE, profile, stacked=2, size=(3.2, 2.5))
    for rows, block, cells in models:
        inner = rows[rows["layer"] < max(rows["layer"].max(), 2)]
        for line, (value, colours) in enumerate((("mean", "magma"), ("variance", "cividis"))):
            image, limits = None, log_limits(inner, value)
            scale = LogNorm(*limits) if limits else Normalize(min(0, inner[value].min()), inner[value].max())
            for title, own, stack in cells:
                axes, grid = stack[line], own.pivot(index="layer", columns="position", values=value)
                label(axes, "variance over words" if line else title, "position in the window", "layer")
                if grid.isna().all(axis=None):
                    nothing_to_show(axes, "One word has no variance.")
                    continue
                image = axes.pcolormesh(grid.columns, grid.index, grid, cmap=colours, norm=scale)
                doubt(axes, own)
                axes.yaxis.set_major_locator(whole_ticks())
            if image:
                key = figure.colorbar(
                    image, ax=block[line], label=value, extend="neither" if line else "max", pad=0.015
                )
                if limits:
                    plain_log_ticks(key.ax.yaxis)
    return Drawing(figure, profile, sample_note(profile, LAST_LAYER, "It lies beyond the colour scale."))
