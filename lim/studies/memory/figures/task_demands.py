"""What each task demands of each position, above what a model trained on it recalls."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import GREY, Drawing, label, panels
from lim.studies.memory.figures.memory_panels import MAIN_SEGMENT, TASK_NAMES, Sheet, main_decoding, select

_SEGMENTS = {"free": ("whole list", GREY), "span": ("last n items", "#BBBBBB")}


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    tasks = [task for task in MAIN_SEGMENT if (curves["task"] == task).any()]
    figure, axes = panels("Memory demands, and the recall that they produce", 2, len(tasks), (3.6, 2.5))
    sheet, decoding = Sheet(figure, palette), main_decoding(curves)
    for task, top, bottom in zip(tasks, *axes, strict=True):
        rows, base = select(curves, task=task, decoding=decoding), 0.0
        for segment, (name, shade) in _SEGMENTS.items():
            if len(demand := select(rows, segment=segment, measure="demand")):
                top.bar(demand["x"], demand["p"], bottom=base, color=shade)
                sheet.key(f"asked: {name}", color=shade, linewidth=6)
                sheet.record(top, demand)
                base = base + demand["p"].to_numpy()
        label(top, f"{TASK_NAMES[task]}: demand", "Serial position", "Times asked for, per trial")
        top.set_ylim(0, 2.05)
        sheet.measure(bottom, select(rows, segment=MAIN_SEGMENT[task]), "spc", f"{TASK_NAMES[task]}: recall")
        if task == "combined":
            span = select(rows, segment="span", measure="spc")
            sheet.lines(bottom, span, "span response (combined)", linestyle="-.", linewidth=1)
    return sheet.finish(curves, "The combined task's two responses are scored apart.")
