"""Panels that follow one summary of recall along a sweep, or along training."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from lim.plots.style import PALETTE, label, nothing_to_show, reference
from lim.stats.intervals import interval_method
from lim.studies.memory.figures.memory_panels import TASK_NAMES

#: For each measure: the panel's title, its y axis, and a reference line with its name.
SUMMARIES: dict[str, tuple[str, str, tuple[float, str] | None]] = {
    "mean_accuracy": ("Accuracy", "Share of asked items given", None),
    "primacy": ("Primacy", "First recalls at the start / chance", (1, "chance")),
    "recency": ("Recency", "First recalls at the end / chance", (1, "chance")),
    "u_depth": ("Depth of the U", "Lower end less the middle", (0.02, "claim")),
    "pooled_u_depth": ("Depth of the U, pooled scoring", "Lower end less the middle", (0.02, "claim")),
    "middle_peak": ("Peak in the middle", "Middle less the higher end", (0, "flat")),
    "highest_alpha": ("Strongest head", "Attention to the first token", (0.8, "sink")),
    "drop": ("Ablation", "Drop in accuracy", (0.02, "claim")),
}
_SERIES = {
    "greedy": (PALETTE[6], "o"),
    "sampled": (PALETTE[4], "s"),
    "exact": (PALETTE[3], "D"),
    "column": (PALETTE[0], "o"),
    "head": (PALETTE[5], "s"),
    "layer": (PALETTE[2], "D"),
    "random_heads": (PALETTE[1], "^"),
    "matched_mass": (PALETTE[7], "v"),
}


def rows_of(points: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A summary's rows, with the read-out or the ablation as `series`."""
    if measure == "drop":
        rows = points[points["measure"].str.startswith("drop_")]
        return rows.assign(series=rows["measure"].str.removeprefix("drop_"))
    rows = points[points["measure"] == measure]
    return rows.assign(series=rows["decoding"])


def summary(axes: Axes, points: pd.DataFrame, measure: str, along: str, x_name: str) -> pd.DataFrame:
    """One summary at each value of the column `along`, evenly spaced. Returns the rows drawn."""
    title, y_name, line = SUMMARIES[measure]
    label(axes, title, x_name, y_name, whole_x=False)
    rows = rows_of(points, measure)
    if rows.empty:
        nothing_to_show(axes, "This run does not give it.")
        return rows
    values, groups = list(points[along].unique()), rows.groupby("series", sort=False)
    for index, (name, own) in enumerate(groups):
        colour, marker = _SERIES[name]
        x = own[along].map(values.index) + 0.09 * (index - (len(groups) - 1) / 2)
        errors = np.abs(own[["low", "high"]].to_numpy().T - own["p"].to_numpy())
        style: dict[str, Any] = {"color": colour, "marker": marker, "markersize": 4}
        axes.errorbar(x, own["p"], errors, linewidth=1, elinewidth=0.7, label=name.replace("_", " "), **style)
        failed = ~own["learned"].astype(bool)
        axes.plot(x[failed], own.loc[failed, "p"], linestyle="none", markerfacecolor="white", zorder=3, **style)
    axes.set_xticks(range(len(values)), [str(value) for value in values])
    axes.set_xlim(-0.5, len(values) - 0.5)
    if measure == "drop":
        lacking = "No sink in one seed or more:\n" if rows["seeds"].max() > 1 else "No sink: "
        axes.set_title("Ablation of sinks" if rows["sinks"].all() else f"{lacking}strongest heads ablated")
        axes.set_ylim(*np.clip(axes.get_ylim(), -1.05, 1.05))  # an interval over two seeds can pass what is possible
    if line:
        reference(axes, *line)
    if measure in ("mean_accuracy", "highest_alpha"):
        axes.set_ylim(0, 1.05)
    elif measure in ("primacy", "recency"):
        axes.set_ylim(0, max(2, axes.get_ylim()[1]))
    return rows


def run_title(rows: pd.DataFrame, *more: str) -> str:
    first = rows.iloc[0]
    words = [first["model"], TASK_NAMES.get(first["task"], first["task"]).lower(), *more]
    return ", ".join(filter(None, words))


def sample_note(points: pd.DataFrame, *more: str) -> str:
    lengths, trials = (" or ".join(f"{n:,}" for n in points[name].unique()) for name in ("list_length", "trials"))
    seeds = points["seeds"].max()
    counts = " or ".join(map(str, sorted(points["seeds"].unique())))
    size = f"Lists of {lengths} items; {trials} unseen test lists; {counts} seed{'s' * int(seeds > 1)}."
    failed = "" if points["learned"].all() else "Hollow markers and dashed lines: did not learn, in one seed or more."
    exact = "Exact: the model's probabilities at the first step." * bool((points["decoding"] == "exact").any())
    return " ".join(filter(None, [size, f"Bands and bars: 95% {interval_method(seeds)}.", exact, failed, *more]))
