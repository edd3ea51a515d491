"""Masked sequence completion by the blank's serial position, intact and ablated."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import Drawing, panels
from lim.studies.memory.figures.memory_panels import TASK_NAMES, Sheet, ablation_note, main_decoding, select

_TASKS = ("completion_uniform", "completion_recency", "completion_combined")


def draw(curves: pd.DataFrame, ablated: pd.DataFrame, tests: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    figure, axes = panels("Masked sequence completion", 3, 3, (4.1, 2.6))
    sheet = Sheet(figure, palette)
    for task, top, middle, bottom in zip(_TASKS, *axes, strict=True):
        name = f"Trained on {TASK_NAMES[task].lower()}"
        sheet.measure(
            top, select(curves, task=task, segment="completion", decoding=main_decoding(curves)), "accuracy", name
        )
        sheet.before_and_after(middle, select(ablated, task=task, segment="completion"), f"{name}: ablation")
        sheet.drops(bottom, select(tests, task=task, condition=curves["condition"].iloc[0]), f"{name}: drop")
    return sheet.finish(
        curves,
        "Curves use cues with uniform starts, and drops use cues drawn as in training.",
        "Paired t-tests after Holm's correction: * p < 0.05, ** p < 0.01, *** p < 0.001.",
        ablation_note(ablated),
    )
