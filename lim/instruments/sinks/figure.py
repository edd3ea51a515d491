"""One model's attention sinks: alpha for every head, the threshold sweep, and the strongest heads' attention."""

import numpy as np
import pandas as pd

from lim.plots.style import GREY, PALETTE, Drawing, label, panels, whole_ticks


def draw(sinks: pd.DataFrame, attention: pd.DataFrame, model: str, threshold: float, samples: int) -> Drawing:
    figure, axes = panels(f"Attention sinks in {model}", 2, 3, size=(3.1, 2.7))
    grid, sweep, *maps = axes.flat
    alpha = sinks.pivot(index="head", columns="layer", values="alpha")
    alpha = alpha.reindex(columns=range(1, alpha.columns.max() + 1))  # a hybrid model has layers without attention
    colouring = {"vmin": 0, "vmax": 1, "cmap": "Blues", "aspect": "auto", "interpolation": "nearest"}
    image = grid.imshow(alpha, extent=(0.5, alpha.shape[1] + 0.5, 0.5, len(alpha) + 0.5), origin="lower", **colouring)
    passed = sinks[sinks["alpha"] > threshold]
    grid.plot(passed["layer"], passed["head"], ".", color="white")
    found = f"dots mark alpha > {threshold:g}" if len(passed) else f"no head passes {threshold:g}"
    label(grid, f"Alpha: {found}", "Layer", "Head")
    grid.yaxis.set_major_locator(whole_ticks())

    levels = np.linspace(0, 1, 201)
    sweep.plot(levels, (sinks["alpha"].to_numpy() > levels[:, None]).sum(axis=1), color=PALETTE[0])
    sweep.axvline(threshold, color=GREY, linestyle=":", linewidth=1)
    label(sweep, f"{len(passed)} of {len(sinks)} heads pass", "Threshold on alpha", "Heads above it", whole_x=False)

    heads = list(attention.groupby(["layer", "head"], sort=False))
    for panel, ((layer, head), rows) in zip(maps, heads, strict=False):
        weights = rows.pivot(index="query", columns="key", values="weight")
        panel.imshow(weights, extent=(0.5, len(weights) + 0.5, len(weights) + 0.5, 0.5), **colouring)
        panel.spines["left"].set_position(("outward", 4))  # the axis would hide the first token's column
        label(panel, f"Layer {layer}, head {head}: alpha {alpha.loc[head, layer]:.2f}", "Attended token", "Query token")
    for panel in maps[len(heads) :]:
        panel.set_axis_off()
    figure.colorbar(image, ax=axes, label="Mean attention", shrink=0.6)
    note = f"Means over {samples} samples. Alpha is the attention that the first token gets, averaged over all queries."
    return Drawing(figure, sinks, f"{note} The maps show the strongest heads.")
