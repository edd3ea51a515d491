"""What a reader would see wrong with a saved figure, found from its pixels and the boxes of its text."""

from itertools import combinations
from typing import Any
from unittest.mock import patch

import numpy as np
from matplotlib.artist import setp
from matplotlib.colors import to_rgb
from matplotlib.text import Text

from lim.plots.layout import DOUBT, distinct_lines, panels_of

SHARES = ("P(", "Accuracy", "Probability", "Conditional response", "Share of trials", "Share of asked", "Drop in")


def pixels(figure: Any) -> np.ndarray:
    figure.canvas.draw()
    return np.asarray(figure.canvas.buffer_rgba())[::-1, :, :3].astype(np.int16)


def taken_apart(figure: Any) -> tuple[list[Any], np.ndarray]:
    """Its texts, and its pixels without them or hatching. An axis also holds labels that it does not draw."""
    seen, hatching = [], figure.findobj(lambda artist: artist.get_gid() == DOUBT)
    setp(hatching, visible=False)
    with patch.object(Text, "draw", lambda text, _renderer: seen.append(text)):
        bare = pixels(figure)
    setp(hatching, visible=True)
    return [text for text in dict.fromkeys(seen) if text.get_visible() and text.get_text().strip()], bare


def faults(figure: Any) -> list[str]:
    found, (texts, bare) = [], taken_apart(figure)
    boxes = {text: text.get_window_extent().padded(-0.15 * text.get_size() * figure.dpi / 72) for text in texts}
    for text, box in boxes.items():
        if min(box.x0, box.y0) < 0 or box.x1 > figure.bbox.x1 or box.y1 > figure.bbox.y1:
            found.append(f"clipped: {text.get_text()!r}")
        if text.get_size() < 5.5:
            found.append(f"too small: {text.get_text()!r}")
    for (one, box), (other, second) in combinations(boxes.items(), 2):
        if box.overlaps(second) and not (one.get_rotation() % 90 and other.get_rotation() % 90):
            found.append(f"overlap: {one.get_text()!r} and {other.get_text()!r}")

    shown = panels_of(figure)
    for axes in shown:
        if len(shown) > 1 and not axes.has_data():
            found.append(f"empty: {axes.get_title('left')!r}")
        beyond = any(1.001 < tick <= axes.get_ylim()[1] for tick in axes.get_yticks())
        if beyond and axes.get_ylabel().replace("\n", " ").startswith(SHARES):
            found.append(f"beyond 1: {axes.get_title('left')!r}")

    for text, box in boxes.items():
        under = bare[max(0, round(box.y0)) : round(box.y1), max(0, round(box.x0)) : round(box.x1)]
        if text.get_gid() != "value" and (under.min(-1) < 150).sum() > 3:
            found.append(f"on data: {text.get_text()!r}")

    whole = pixels(figure)
    for axes in shown:
        for line in distinct_lines(axes):
            if not _shows(line, whole):
                found.append(f"hidden: {line.get_color()} in {axes.get_title('left')!r}")
    return found


def _shows(line: Any, image: np.ndarray) -> bool:
    """Whether its colour is to be seen along it."""
    points = line.get_transform().transform(line.get_xydata())
    points = np.concatenate([points, *np.linspace(points[:-1], points[1:], 6)])
    points = points[np.isfinite(points).all(1)]
    points = points[[line.axes.bbox.contains(*point) for point in points]].round().astype(int)
    size = max(line.get_linewidth(), line.get_markersize() * (line.get_marker() != "None"))
    colour, reach = 255 * np.array(to_rgb(line.get_color())), round(size * line.figure.dpi / 144) + 1
    near = [image[y - reach : y + reach + 1, x - reach : x + reach + 1] for x, y in points]
    return bool(
        not near or line.get_alpha() or np.mean([np.abs(own - colour).max(-1).min() < 70 for own in near]) > 0.15
    )
