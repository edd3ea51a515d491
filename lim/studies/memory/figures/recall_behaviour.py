"""Serial position curves, first recalls and transitions for each task and condition."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import Drawing, panels
from lim.studies.memory.figures.memory_panels import MAIN_SEGMENT, TASK_NAMES, Sheet, condition_name, select

_MEASURES = {"spc": "recall", "pfr": "first recall", "crp": "step to the next recall"}
#: More conditions than this would be unreadable; the rest are in the table `all_curves`.
_MAX_CONDITIONS = 4


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    conditions = sorted(curves["condition"].unique(), key=lambda name: name != "default")
    shown = conditions[:_MAX_CONDITIONS]
    runs = [(one, task, select(curves, condition=one, task=task)) for one in shown for task in MAIN_SEGMENT]
    runs = [run for run in runs if len(run[2])]
    figure, grid = panels("Recall behaviour of trained models", len(runs), 3, (3.7, 2.4))
    sheet = Sheet(figure, palette)
    for (condition, task, rows), row in zip(runs, grid, strict=True):
        for axes, (measure, name) in zip(row, _MEASURES.items(), strict=True):
            segment = MAIN_SEGMENT[task]
            if (task, measure) == ("combined", "crp"):
                segment, measure, name = "span", "spc", "span response"
            title = f"{condition_name(condition)}\n" * (axes is row[0]) + f"{TASK_NAMES[task]}: {name}"
            sheet.measure(axes, select(rows, segment=segment), measure, title, from_end=segment == "span")
            if (segment, measure) == ("span", "spc"):
                asked = select(rows, segment="span", measure="accuracy", decoding="greedy").dropna(subset="p")
                asked = asked.assign(x=asked["list_length"] + 1 - asked["x"])
                sheet.lines(axes, asked, "greedy, when asked for", linestyle="none", marker="o", fillstyle="none")
    notes = ["Exact: the model's probabilities at the first step. Ordered targets put primacy into the training data."]
    if len(conditions) > len(shown):
        notes.append(f"{len(conditions) - len(shown)} more conditions are in the table all_curves.")
    return sheet.finish(curves, *notes)
