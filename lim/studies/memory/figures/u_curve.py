"""The U, beside what is left when each of its three causes is taken away."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import GREY, Drawing, band, colours, label, panels
from lim.stats.intervals import interval_method

#: Each panel's run, scoring and title.
_PANELS = (
    ("recipe", "pooled", "All three causes"),
    ("shuffled", "pooled", "Without ordered targets"),
    ("longer", "pooled", "Trained for longer"),
    ("recipe", "free", "Without pooled scoring"),
)


def draw(points: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    curves = dict(list(points.groupby(["role", "scoring"])))
    shown = [(title, curves[role, scoring]) for role, scoring, title in _PANELS if (role, scoring) in curves]
    figure, (row,) = panels("What a U takes (our recipe, not the paper's method)", 1, len(shown), (2.9, 3), sharey=True)
    recipe = shown[0][1]
    for axes, (title, curve) in zip(row, shown, strict=True):
        about = curve.iloc[0]
        if curve is not recipe:
            axes.plot(recipe["position"], recipe["p"], color=GREY, linewidth=0.8, alpha=0.6)
        style = {"color": colours(palette)[about["model"]], "linestyle": "-" if about["learned"] else "--"}
        band(axes, curve, "position", "p", **style)
        order = f"{about['ordered_share']:.0%} in order" if about["ordered_share"] else "shuffled"
        title += f" ({about['model']})" * (about["model"] != recipe["model"].iloc[0])
        depth = f"Depth {about['depth']:z.2f} ({about['depth_low']:z.2f} to {about['depth_high']:z.2f})"
        lines = [
            title + ": did not learn" * (not about["learned"]),
            f"{order}, {about['steps']:,} steps, {about['scoring']}",
            depth,
        ]
        label(axes, "\n".join(lines), "Serial position", "Share of trials recalled" if axes is row[0] else "")
        axes.set_ylim(0, 1.02)
    first = recipe.iloc[0]
    other = next((name for _, curve in shown if (name := curve["model"].iloc[0]) != first["model"]), None)
    control = f" The shuffled control is another model, {other}." if other else ""
    note = (
        f"{first['model']} on the combined task, {first['decoding']} decoding.{control} Lists of "
        f"{first['list_length']} from a pool of {first['pool_size']}; {first['trials']:,} unseen test lists. Bands: "
        f"95% {interval_method(first['seeds'])}. Grey: the first panel's curve. Depth: the lower of start and end, "
        "less the middle. Pooled scoring counts an item that is in either response, so its recency is true by "
        "construction, as is a flat curve at the ceiling."
    )
    return Drawing(figure, pd.concat(curve for _, curve in shown), note)
