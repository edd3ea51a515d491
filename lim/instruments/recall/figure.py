"""The figure of `lim measure`: the three curves of one table of events."""

import pandas as pd

from lim.instruments.recall.event_files import CONDITIONS
from lim.plots.style import Drawing, band, label, panels, shared_legend

MAX_LAG = 8


def draw(spc: pd.DataFrame, pfr: pd.DataFrame, crp: pd.DataFrame, counts: pd.DataFrame, source: str) -> Drawing:
    figure, (row,) = panels(f"Recall in {source}", 1, 3, (3.5, 2.8))
    apart = [name for name in CONDITIONS if name in counts]
    shown = {
        "Serial position curve": (spc, "position", "Serial position", "Probability of recall"),
        "First recall": (pfr, "position", "Serial position", "Probability of first recall"),
        "Lag-CRP": (crp[crp["lag"].abs() <= MAX_LAG], "lag", "Lag", "Conditional response probability"),
    }
    for axes, (title, (table, x, x_name, y_name)) in zip(row, shown.items(), strict=True):
        for values, curve in table.groupby(apart) if apart else [((), table)]:
            band(axes, curve, x, "p", marker="o", label=", ".join(values) or None)
        label(axes, title, x_name, y_name)
        axes.set_ylim(bottom=0)
    row[0].set_ylim(top=1.03)
    shared_legend(figure)
    data = pd.concat([table.assign(panel=title) for title, (table, *_) in shown.items()], ignore_index=True)
    lists = " or ".join(f"{count:,}" for count in counts["lists"].unique())
    return Drawing(figure, data, f"{lists} lists. Bands: 95% {' or '.join(counts['interval'].unique())}.")
