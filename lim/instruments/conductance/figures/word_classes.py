"""Each layer's share by part of speech, with position averaged out."""

import pandas as pd

from lim.instruments.conductance.figures.layer_panels import (
    by,
    class_lines,
    doubt,
    interval_note,
    layer_key,
    no_data,
    sample_note,
    tag_axis,
    trust,
)
from lim.plots.style import Drawing, label, layer_scale, panels, reference

TITLE = "Which words each layer favours"


def draw(word_classes: pd.DataFrame) -> Drawing:
    if word_classes.empty:
        return no_data(TITLE, word_classes, "No tagged words: word classes are off, or the texts have none.")
    models = by(word_classes, "model")
    figure, grid = panels(TITLE, len(models), 2, size=(4.6, 3.4))
    for (by_tag, by_layer), (model, rows) in zip(grid, models, strict=True):
        tags, layers = rows[rows["tag"] != rows["word_class"]], rows["layer"].max()
        for layer, line in by(tags, "layer"):
            by_tag.plot(line["share"].to_numpy(), marker="o", linewidth=0.9, color=layer_scale(layers).to_rgba(layer))
        reference(by_tag, 1 / rows["window_size"].iloc[0], "uniform")
        title = f"{model}: by part of speech\n{trust(rows)}"
        label(by_tag, title, "content | function (words)", "share, mean over positions", whole_x=False)
        tag_axis(by_tag, tags)
        doubt(by_tag, rows)
        layer_key(figure, by_tag, layers)
        class_lines(by_layer, rows, f"{model}: by word class")
    caveat = "Natural texts pooled. The last layer is uniform by construction."
    return Drawing(figure, word_classes, sample_note(word_classes, interval_note(word_classes), caveat))
