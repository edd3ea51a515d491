"""A claim's estimates, placed for drawing against their bars."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lim.report.page import cell
from lim.stats.verdicts import Bar


@dataclass(frozen=True)
class Gauge:
    name: str
    words: str
    verdict: str
    #: These are in per cent of the gauge's width. The claim is true between the ends of `true`.
    estimate: float
    interval: tuple[float, float]
    true: tuple[float, float]


def gauges(rows: pd.DataFrame) -> list[Gauge]:
    """The rows of one part share a scale."""
    rows, found = rows[np.isfinite(rows["estimate"].astype(float))], []
    apart = [column for column in ("part", "model", "task", "condition") if rows[column].nunique() > 1]
    for (_, text), own in rows.groupby(["part", "bar"], sort=False):
        bar = Bar.read(str(text))
        values = np.array([*own[["estimate", "low", "high"]].to_numpy(dtype=float).flat, bar.low, bar.high])
        least, most = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
        margin = (most - least) / 6 or 1
        for row in own.to_dict("records"):
            ends = np.nan_to_num([row["low"], row["high"]], nan=row["estimate"])
            places = np.interp([row["estimate"], *ends, bar.low, bar.high], [least - margin, most + margin], [0, 100])
            estimate, low, high, left, right = places.round(1).tolist()
            name = ", ".join(str(row[column]).replace("_", " ") for column in apart or ["part"])
            words = f"{cell(row['estimate'])}, where the bar is {text}"
            found.append(Gauge(name, words, row["verdict"], estimate, (low, high), (left, right)))
    return found
