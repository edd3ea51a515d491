"""Two published U-shaped curves, beside the models trained on both memory demands."""

from collections.abc import Sequence

import pandas as pd

from lim.plots.style import Drawing, label, panels
from lim.studies.memory.figures.memory_panels import Sheet, main_decoding, select

#: Liu et al. (2023): longchat-13b-16k on 20 documents, by the position of the answer's document.
LIU_2023 = {1: 0.686, 5: 0.574, 10: 0.553, 15: 0.525, 20: 0.550}
#: Murdock (1962), "The serial position effect of free recall": 1,200 lists of 20 words at one a second.
_PERCENT = (46, 28, 20, 14, 17, 14, 14, 15, 21, 22, 24, 21, 23, 25, 29, 39, 60, 72, 82, 95)
MURDOCK_1962 = {position: percent / 100 for position, percent in enumerate(_PERCENT, start=1)}


def draw(curves: pd.DataFrame, palette: Sequence[str]) -> Drawing:
    figure, (row,) = panels("Lost in the middle: a language model, people, and trained models", 1, 3, (3.8, 2.9))
    sheet = Sheet(figure, palette)
    published = [
        ("Liu et al. (2023)", LIU_2023, "longchat-13b-16k", "Position of the answer's document", "Accuracy"),
        ("Murdock (1962)", MURDOCK_1962, "people", "Serial position", "P(recall)"),
    ]
    for axes, (source, curve, who, x_name, y_name) in zip(row, published, strict=False):
        points = pd.DataFrame({"model": who, "source": source, "x": list(curve), "p": list(curve.values())})
        axes.plot(points["x"], points["p"], color="black", marker="o")
        label(axes, f"{source}: {who}", x_name, y_name)
        axes.set_ylim(-0.03, 1.05)
        sheet.record(axes, points)
    rows = select(curves, segment="free", decoding=main_decoding(curves))
    sheet.measure(row[2], rows, "spc", "Combined task: free-recall response")
    return sheet.finish(curves, "The first two panels show published data, and the sample size is that of the third.")
