"""The look that all figures share. Figures are plain `Figure` objects, so pyplot's state is never touched."""

import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from lim.formats.tables import write_csv

#: Okabe and Ito's palette, which people with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#666666"
#: Early layers are dark blue and late ones yellow, in every figure.
LAYER_COLOURS = LinearSegmentedColormap.from_list("layers", mpl.colormaps["viridis"](np.linspace(0, 0.95, 64)))

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.titlesize": 12,
    "figure.titleweight": "bold",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.5,
    "lines.markersize": 3,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a `$` in a user's file name starts no formula
}


@dataclass
class Drawing:
    """What a figure's `draw` returns."""

    figure: Figure
    #: The values that are plotted.
    data: pd.DataFrame
    #: The sample size and any caveat, printed under the figure.
    note: str = ""


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside this block."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        yield


def panels(title: str, rows: int, columns: int, size: tuple[float, float] = (3.3, 2.6), **options: Any) -> Any:
    """A titled figure and its two-dimensional array of axes, each `size` inches."""
    figure = Figure(figsize=(max(size[0] * columns, 6.0), size[1] * rows + 0.5), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def label(axes: Axes, title: str, x: str, y: str, *, whole_x: bool = True) -> None:
    """Title a panel and name its axes; `whole_x` keeps the ticks on whole numbers."""
    axes.set(title=title, xlabel=x, ylabel=y)
    if whole_x:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, nbins=8, steps=[1, 2, 5, 10]))


def band(axes: Axes, table: pd.DataFrame, x: str, y: str, **line: Any) -> None:
    """A line, with the table's `low` and `high` as a band."""
    (drawn,) = axes.plot(table[x], table[y], **line)
    if table["low"].notna().any():
        axes.fill_between(table[x], table["low"], table["high"], color=drawn.get_color(), alpha=0.18, linewidth=0)


def reference(axes: Axes, y: float, name: str, at: float = 1) -> None:
    """A horizontal line, such as chance, whose name ends `at` this share of the panel's width."""
    axes.axhline(y, color=GREY, linestyle=":", linewidth=1, zorder=1)
    place = axes.get_yaxis_transform()
    axes.annotate(name, (at, y), (0, 2), place, "offset points", ha="right", va="bottom", color=GREY, fontsize=7.5)


def nothing_to_show(axes: Axes, why: str) -> None:
    """Say why a panel is empty."""
    axes.text(0.5, 0.5, textwrap.fill(why, 32), ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name. Pass the preset's whole list, so that a name keeps its colour in every figure."""
    return {name: PALETTE[index % len(PALETTE)] for index, name in enumerate(dict.fromkeys(names))}


def layer_scale(layers: int) -> ScalarMappable:
    """The early-to-late colour scale: `scale.to_rgba(layer)` is a colour, and `figure.colorbar(scale)` its key."""
    return ScalarMappable(Normalize(1, max(layers, 2)), LAYER_COLOURS)


def shared_legend(figure: Figure, **options: Any) -> None:
    """One legend to the right of the panels, with each label once."""
    entries = {}
    for axes in figure.axes:
        handles, names = axes.get_legend_handles_labels()
        entries.update(dict(zip(names, handles, strict=True)))
    if entries:
        figure.legend(entries.values(), entries.keys(), loc="outside right center", **options)


def save(drawing: Drawing, folder: Path, name: str, origin: str = "") -> None:
    """Write `<name>.png`, `.pdf` and `.csv`, with `origin` and the drawing's note under the figure."""
    figure = drawing.figure
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(" ".join(text for text in (origin, drawing.note) if text), int(width * 17))
    if lines:
        figure.set_size_inches(width, height + 0.13 * len(lines))
        figure.supxlabel("\n".join(lines), x=0.01, ha="left", fontsize=7.5, color=GREY, fontweight="normal")
    figure.savefig(folder / f"{name}.png", dpi=130)
    figure.set_layout_engine("none")  # the layout is settled; working it out again doubles the time
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    write_csv(drawing.data, folder / f"{name}.csv")
