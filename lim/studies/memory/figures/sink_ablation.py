"""Whether sinks form, and what recall loses without them."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from lim.plots.style import GREY, Drawing, label, panels, reference
from lim.studies.memory.figures.memory_panels import MAIN_SEGMENT, TASK_NAMES, Sheet, ablation_note, select

_TASK_LINES = {"free_recall": "-", "running_span": ":", "combined": "-."}


def draw(
    curves: pd.DataFrame, tests: pd.DataFrame, sweep: pd.DataFrame, attention: pd.DataFrame, palette: Sequence[str]
) -> Drawing:
    threshold = sweep["chosen_threshold"].iloc[0]
    title = "Attention sinks and their ablation"
    if not curves["sinks"].any():
        which = "No head passed" if sweep["seeds_with_sinks"].sum() == 0 else "Only some seeds passed"
        title = f"{which} the sink threshold of {threshold:g}: ablation of the strongest heads"
    figure, (top, middle, bottom) = panels(title, 3, 3, (4.5, 2.7))
    sheet = Sheet(figure, palette)
    _attention_map(sheet, top[0], attention)
    _highest_alphas(sheet, top[1], sweep, threshold)
    _sweep(sheet, top[2], sweep, threshold)
    for (task, segment), curve_axes, drop_axes in zip(MAIN_SEGMENT.items(), middle, bottom, strict=True):
        sheet.before_and_after(curve_axes, select(curves, task=task, segment=segment), TASK_NAMES[task])
        chosen = select(tests, task=task, segment=segment, condition=curves["condition"].iloc[0])
        sheet.drops(drop_axes, chosen, TASK_NAMES[task])
    stars = "Paired t-tests after Holm's correction: * p < 0.05, ** p < 0.01, *** p < 0.001."
    return sheet.finish(curves, stars, ablation_note(curves))


def _attention_map(sheet: Sheet, axes: Axes, attention: pd.DataFrame) -> None:
    weights, head = attention.pivot(index="query", columns="key", values="weight"), attention.iloc[0]
    edges = (0.5, weights.shape[1] + 0.5, weights.shape[0] + 0.5, 0.5)
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1, extent=edges, aspect="auto", interpolation="nearest")
    sheet.figure.colorbar(image, ax=axes, label="Mean attention")
    title = f"Strongest head: {head['model']}, {TASK_NAMES[head['task']].lower()}\n"
    label(axes, f"{title}layer {head['layer']}, head {head['head']}", "Attended token", "Attending token")
    sheet.record(axes, attention)


def _highest_alphas(sheet: Sheet, axes: Axes, sweep: pd.DataFrame, threshold: float) -> None:
    runs = sweep.drop_duplicates(["model", "task"]).drop(columns=["threshold", "share"])
    tasks = list(runs["task"].unique())
    width = 0.8 / runs["model"].nunique()
    for index, (model, rows) in enumerate(runs.groupby("model", sort=False)):
        x = rows["task"].map(tasks.index) - 0.4 + (index + 0.5) * width
        axes.bar(x, rows["highest_alpha"], width, color=sheet.colour(model))
    label(axes, "Attention to the first token", "Task", "Highest alpha of any head", whole_x=False)
    axes.set_xticks(range(len(tasks)), [TASK_NAMES[task] for task in tasks], fontsize="small")
    axes.set_ylim(0, 1.05)
    reference(axes, threshold, "sink")
    sheet.record(axes, runs)


def _sweep(sheet: Sheet, axes: Axes, sweep: pd.DataFrame, threshold: float) -> None:
    for (model, task), rows in sweep.groupby(["model", "task"], sort=False):
        axes.plot(rows["threshold"], rows["share"], color=sheet.colour(model), linestyle=_TASK_LINES[task])
    tasks = sweep["task"].unique()
    keys = [axes.plot([], [], color=GREY, linestyle=_TASK_LINES[task])[0] for task in tasks]
    axes.legend(keys, [TASK_NAMES[task] for task in tasks])
    axes.axvline(threshold, color=GREY, linestyle=":", linewidth=1)
    label(axes, "Threshold sweep", "Threshold on alpha", "Share of heads above it", whole_x=False)
    axes.set(xlim=(0, 1), ylim=(-0.03, 1.05))
    sheet.record(axes, sweep)
