"""Recall when attention to the first token, or to one list item, is removed."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import LAYER_COLOURS, Drawing, label, nothing_to_show, panels
from lim.studies.memory.figures.memory_panels import ABSENT, Sheet, mark, select

_TASKS = {"free_recall": "free recall", "completion_uniform": "uniform completion"}


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    models = curves["model"].unique()
    figure, grid = panels("Removing attention to one position", len(models), len(_TASKS), (4.8, 2.4))
    sheet = Sheet(figure, palette)
    for model, row in zip(models, grid, strict=True):
        for axes, (task, name) in zip(row, _TASKS.items(), strict=True):
            rows = select(curves, model=model, task=task)
            label(axes, f"{model}: {name}", "Serial position", "Accuracy")
            if rows.empty:
                nothing_to_show(axes, ABSENT)
                continue
            for ablation, points in rows.groupby("ablation", sort=False):
                if ablation == "intact":
                    sheet.lines(axes, points, "intact", color="#999999", linewidth=3)
                elif ablation == "column":
                    sheet.lines(axes, points, "first token removed", color="black", linestyle="--", zorder=3)
                elif ablation.startswith("position_"):
                    place = int(ablation.removeprefix("position_"))
                    shade = LAYER_COLOURS(place / points["list_length"].iloc[0])
                    sheet.lines(axes, points, f"item {place} removed", color=shade, marker="o", linewidth=1)
                    axes.axvline(place, color=shade, linestyle=":", linewidth=0.8)
            axes.set_ylim(-0.03, 1.05)
            mark(axes, rows)
    where = "Attention is removed in the layers that have a sink head."
    if not curves["sinks"].all():
        where += " No sink: no head passed the threshold, so the layers of the strongest heads were used instead."
    return sheet.finish(curves, where)
