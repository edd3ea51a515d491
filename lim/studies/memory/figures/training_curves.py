"""How far each model's loss is above the least possible, as it trains."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lim.plots.style import GREY, Drawing, colours, label, panels, shared_legend
from lim.studies.memory.figures.memory_panels import TASK_NAMES

_LINES = ("-", "--", ":", "-.")


def draw(losses: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    tasks, conditions = losses.groupby("task", sort=False), list(losses["condition"].unique())
    columns = min(3, len(tasks))
    figure, grid = panels("Loss above the floor during training", -(-len(tasks) // columns), columns)
    for axes in grid.flat[len(tasks) :]:
        axes.remove()
    for axes, (task, rows) in zip(grid.flat, tasks, strict=False):
        for (model, condition, _), run in rows.groupby(["model", "condition", "seed"], sort=False):
            style: dict[str, Any] = {"color": colours(palette)[model], "linewidth": 1.1}
            name = model if condition == "default" else f"{model}, {condition}"
            axes.plot(run["step"], run["gap"], linestyle=_LINES[conditions.index(condition) % 4], label=name, **style)
            axes.plot(run["step"], run["held_out_gap"], linestyle="none", marker=".", alpha=0.6, **style)
        axes.axhline(0, color=GREY, linewidth=0.6, zorder=1)
        label(axes, TASK_NAMES.get(task, task), "Step", "Nats per scored token", whole_x=False)
    shared_legend(figure)
    note = (
        "The floor is the least loss that any model can expect. Lines: the mean over the training steps since the "
        "last point, for each seed. Dots: held-out lists at that step."
    )
    return Drawing(figure, losses, note)
