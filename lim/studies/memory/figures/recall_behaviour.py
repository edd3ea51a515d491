"""Serial position curves, first recalls and transitions for each task, with the conditions side by side."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from lim.plots.style import Drawing
from lim.studies.memory.figures.memory_panels import MAIN_SEGMENT, TASK_NAMES, Sheet, condition_name, select

_MEASURES = {"spc": "recall", "pfr": "first recall", "crp": "lag-CRP"}
#: More conditions than this would be unreadable; the rest are in the table `all_curves`.
_MAX_CONDITIONS = 4


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    conditions = sorted(curves["condition"].unique(), key=lambda name: name != "default")
    shown = conditions[:_MAX_CONDITIONS]
    tasks = [task for task in MAIN_SEGMENT if (curves["task"] == task).any()]
    figure = Figure(figsize=(7.8 * len(shown) + 1.5, 2.3 * len(tasks) + 0.8), layout="constrained")
    figure.suptitle("Recall behaviour of trained models")
    sheet = Sheet(figure, palette)
    for condition, side in zip(shown, figure.subfigures(1, len(shown), squeeze=False, wspace=0.03)[0], strict=True):
        side.suptitle(condition_name(condition), fontsize=10.5)
        for task, row in zip(tasks, side.subplots(len(tasks), 3, squeeze=False), strict=True):
            rows = select(curves, condition=condition, task=task)
            for axes, (measure, name) in zip(row, _MEASURES.items(), strict=True):
                segment = MAIN_SEGMENT[task]
                if (task, measure) == ("combined", "crp"):
                    segment, measure, name = "span", "spc", "span response"
                title = f"{TASK_NAMES[task]}: {name}"
                sheet.measure(axes, select(rows, segment=segment), measure, title, from_end=segment == "span")
                if (segment, measure) == ("span", "spc"):
                    asked = select(rows, segment="span", measure="accuracy", decoding="greedy").dropna(subset="p")
                    asked = asked.assign(x=asked["list_length"] + 1 - asked["x"])
                    sheet.lines(axes, asked, "greedy, when asked for", linestyle="none", marker="o", fillstyle="none")
    notes = ["Exact: the model's probabilities at the first step. Ordered targets put primacy into the training data."]
    if len(conditions) > len(shown):
        notes.append(f"{len(conditions) - len(shown)} more conditions are in the table all_curves.")
    return sheet.finish(curves, *notes)
