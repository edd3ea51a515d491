"""The main analyses again, in a longer window."""

import pandas as pd

from lim.instruments.conductance.figures import layer_panels as panel
from lim.plots.style import PALETTE, Drawing, band, label, nothing_to_show, panels, reference

PAPER_WINDOW = 50


def draw(long_window: pd.DataFrame) -> Drawing:
    if long_window.empty:
        return panel.no_data("A longer window", long_window)
    window, models = int(long_window["window_size"].iloc[0]), panel.by(long_window, "model")
    title = f"A window of {window} words" + ("" if window == PAPER_WINDOW else f" (the paper's has {PAPER_WINDOW})")
    figure, grid = panels(title, 2 * len(models), 3, size=(3.7, 2.9))
    for index, (model, rows) in enumerate(models):
        block, tables = grid[2 * index : 2 * index + 2], dict(panel.by(rows, "analysis"))
        texts = panel.by(tables["profiles"], "text")[:2]
        for axes, (text, own) in zip(block[0], texts, strict=False):
            panel.profile_lines(axes, own, f"{model}: {text}\n{panel.trust(own)}")
        if len(texts) < 2:
            nothing_to_show(block[0, 1], "There is no second text.")
        if "dominance" in tables:
            own = tables["dominance"].query("by == 'position' and scores == 'shares' and last_layer == False")
            panel.dominance_bars(block[0, 2], own, "Dominant layer\nwithout the last")
        ends, alike, classes = block[1]
        if "primacy_recency" in tables:
            for colour, (measure, line) in zip(PALETTE, panel.by(tables["primacy_recency"], "measure"), strict=False):
                band(ends, line, "layer", "share", color=colour, marker="o", label=measure)
            reference(ends, rows["uniform"].max(), "uniform")
            label(ends, "Primacy and recency", "layer", "share of a fifth of positions")
            ends.legend()
            panel.doubt(ends, tables["primacy_recency"])
        if "text_consistency" in tables:
            panel.consistency_lines(alike, tables["text_consistency"], "Consistency between texts")
        else:
            nothing_to_show(alike, "It takes two texts to compare their profiles.")
        if "word_classes" in tables:
            panel.class_lines(classes, tables["word_classes"], "Word classes")
        else:
            nothing_to_show(classes, "No tagged words.")
        panel.layer_key(figure, block[0], int(rows["layer"].max()))
    profiles = long_window[long_window["analysis"] == "profiles"]
    crosses = panel.CROSSES * bool((long_window["analysis"] == "text_consistency").any())
    note = panel.sample_note(profiles, panel.interval_note(profiles), crosses, panel.LAST_LAYER)
    return Drawing(figure, long_window, note)
