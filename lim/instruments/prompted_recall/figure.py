"""Pretrained models on the memory tasks: recall by position, and the order of free recall."""

import pandas as pd

from lim.plots.style import Drawing, band, colours, label, panels, shared_legend

_MAX_LAG = 6


def draw(spc: pd.DataFrame, pfr: pd.DataFrame, crp: pd.DataFrame, counts: pd.DataFrame) -> Drawing:
    """Every table has the columns `model` and `task`."""
    shown = [
        (rows, f"{str(task).replace('_', ' ').capitalize()}", "position", "Serial position", "Recall, where asked for")
        for task, rows in spc.groupby("task", sort=False)
    ]
    if "free_recall" in set(spc["task"]):
        near = crp[(crp["task"] == "free_recall") & (crp["lag"].abs() <= _MAX_LAG)]
        first = pfr[pfr["task"] == "free_recall"]
        shown.append(
            (first, "Free recall: where it starts", "position", "Serial position", "Probability of first recall")
        )
        shown.append((near, "Free recall: how it moves on", "lag", "Lag", "Conditional response probability"))
    palette = colours(counts["model"])
    title = f"Memory tasks as prompts{f' to {next(iter(palette))}' if len(palette) == 1 else ''}"
    figure, axes = panels(title, 1 + (len(shown) > 3), min(len(shown), 3), (3.5, 2.5))
    for panel, (table, name, x, x_name, y_name) in zip(axes.flat, shown, strict=False):
        for model, curve in table.groupby("model", sort=False):
            band(panel, curve, x, "p", marker="o", color=palette[str(model)], label=model if len(palette) > 1 else None)
        label(panel, name, x_name, y_name)
        panel.set(xlim=(table[x].min() - 0.5, table[x].max() + 0.5), ylim=(-0.03, 1.03))
    for panel in axes.flat[len(shown) :]:
        panel.set_axis_off()
    shared_legend(figure)
    data = pd.concat([table.assign(panel=name) for table, name, *_ in shown], ignore_index=True)
    note = f"{counts['lists'].max()} lists for each task, decoded greedily. Bands: 95% beta interval over trials."
    return Drawing(figure, data, note)
