"""Retrieval by the position of the answer: a row of panels for each task."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lim.instruments.retrieval import PLAIN
from lim.instruments.retrieval.summary import REMEDY_NAMES, TASK_NAMES
from lim.plots.style import GREY, Drawing, band, colours, label, panels

_CONTROLS = {"no_documents": ("No documents", ":"), "right_document": ("The right one alone", "--")}
_LINE_STYLES = ("-", "--", ":", "-.")


def draw(retrieval: pd.DataFrame, remedies: pd.DataFrame, controls: pd.DataFrame | None = None) -> Drawing:
    """The tables have a column `model`. Colours tell models apart, or lengths where there is one model."""
    models, tasks = list(retrieval["model"].unique()), list(retrieval["task"].unique())
    title = f"Retrieval by position{f' in {models[0]}' if len(models) == 1 else ''}"
    likely = bool(retrieval["log_p"].notna().any())
    figure, axes = panels(title, len(tasks), 1 + likely + bool(len(remedies)), (3.5 if likely else 4.2, 3.1))
    lengths = sorted(retrieval["context_length"].unique(), reverse=True)
    palette = colours(models if len(models) > 1 else map(str, lengths))
    for task, row in zip(tasks, axes, strict=True):
        plain = retrieval[(retrieval["task"] == task) & (retrieval["remedy"] == PLAIN)]
        series = {}
        for (model, length), curve in plain.groupby(["model", "context_length"], sort=False):
            longer = plain.loc[
                (plain["model"] == model) & (plain["context_length"] > length), "context_length"
            ].nunique()
            series[model, length] = colour = palette[model if len(models) > 1 else str(length)]
            line = {"color": colour, "marker": "o", "linestyle": _LINE_STYLES[longer % 4 if len(models) > 1 else 0]}
            curve = curve.assign(depth=100 * (curve["position"] - 1) / (curve["items"] - 1))
            name = f"{f'{model}, ' if len(models) > 1 else ''}{length:,} tokens"
            band(row[0], curve, "depth", "accuracy", label=name, **line)
            if likely:
                band(row[1], curve.assign(low=curve["log_p_low"], high=curve["log_p_high"]), "depth", "log_p", **line)
        depth = "Position of the answer (% of the way)"
        label(row[0], TASK_NAMES[task].capitalize(), depth, "Accuracy")
        row[0].set_ylim(-0.03, 1.03)
        if likely:
            label(row[1], "The answer's log-probability", depth, "Nats")
            row[1].set_ylim(top=min(row[1].get_ylim()[1], -0.03 * row[1].get_ylim()[0]))  # no probability exceeds 1
        for control in () if controls is None else controls[controls["task"] == task].itertuples():
            name, style = _CONTROLS[control.control]
            several = (
                {"color": palette[control.model], "label": f"{control.model}, {name.lower()}"}
                if len(models) > 1
                else {}
            )
            row[0].axhline(control.accuracy, linestyle=style, linewidth=1, **{"color": GREY, "label": name} | several)
        if len(remedies):
            _changes(row[-1], remedies[(remedies["task"] == task) & (remedies["measure"] == "accuracy")], series)
    entries = {
        name: line for panel in axes[:, 0] for line, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), loc="outside right center")
    trials = " to ".join(map(str, retrieval.loc[retrieval["remedy"] == PLAIN, "n"].agg(["min", "max"]).unique()))
    note = f"{trials} trials at each position, decoded greedily. Bands and bars are 95% intervals."
    if len(remedies):
        note += f" Remedies: against the plain model on the same questions, {remedies['trials'].max()} trials."
    return Drawing(figure, retrieval, note)


def _changes(axes: Axes, changes: pd.DataFrame, series: dict[tuple[str, int], str]) -> None:
    names = [name for name in REMEDY_NAMES if name in set(changes["remedy"])]
    shifts = dict(zip(series, (np.arange(len(series)) - (len(series) - 1) / 2) * 0.5 / len(series), strict=True))
    for row in changes.itertuples():
        key = row.model, row.context_length
        y = names.index(row.remedy) + shifts[key]
        axes.plot([row.low, row.high], [y, y], color=series[key])
        axes.plot(row.change, y, "o", color=series[key], markersize=5)
    axes.axvline(0, color=GREY, linestyle=":", linewidth=1)
    label(axes, "What each remedy changes", "Change in accuracy", "", whole_x=False)
    axes.set_yticks(range(len(names)), [textwrap.fill(name.replace("_", " ").capitalize(), 14) for name in names])
    axes.set(xlim=(-1.03, 1.03), ylim=(max(len(names), 1) - 0.5, -0.5))
