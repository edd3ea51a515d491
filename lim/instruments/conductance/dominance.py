"""Which layer gives a word its highest score."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lim.instruments.conductance.profiles import count_tagged, long_table, stacked
from lim.instruments.conductance.word_scores import CONTENT, FUNCTION, ModelScores, TextScores, pooled_mean, sample


def dominant(values: np.ndarray) -> np.ndarray:
    """For scores (words, layers, ...), whether each layer has the highest. A tie goes to the earliest."""
    layers = np.arange(values.shape[1]).reshape(-1, *[1] * (values.ndim - 2))
    winners: np.ndarray = values.argmax(1, keepdims=True) == layers
    return winners


def by_position(texts: Sequence[TextScores], layers: int) -> np.ndarray:
    """The resampled share of words that each of the first `layers` dominates: (layers, positions)."""
    return pooled_mean(texts, lambda text: dominant(text.values[:, :layers]))


def by_tag(texts: Sequence[TextScores], layers: int, tags: Sequence[str]) -> np.ndarray:
    """The same among words with these tags, after averaging over positions: (layers,)."""
    return pooled_mean(texts, lambda text: dominant(text.values[:, :layers].mean(2)), lambda text: text.tagged(tags))


def dominance(models: Sequence[ModelScores]) -> pd.DataFrame:
    """Shares of words by dominant layer. `by` is "position" (texts pooled), "text" or "tag".

    `scores` is "shares", "signed shares" or "unnormalised", and `last_layer` says whether that layer
    competes: it has the whole of the last position by construction.
    """
    tables = (table for model in models if model.layers > 1 for table in _tables(model))
    return stacked(table.assign(low=table["low"].clip(0, 1), high=table["high"].clip(0, 1)) for table in tables)


def _tables(model: ModelScores) -> Iterator[pd.DataFrame]:
    variants = {
        "shares": model,
        "signed shares": model.rescored(score="signed"),
        "unnormalised": model.rescored(normalised=False),
    }
    axes, pooled = ("layer", "position"), sample(model.measured)
    for last_layer in (False, True):
        layers = model.layers if last_layer else model.layers - 1
        labels = {"model": model.name, "scores": "shares", "last_layer": last_layer, "layers": model.layers}
        for scores, variant in variants.items():
            if variant.texts:
                shares = by_position(variant.texts, layers)
                yield long_table(shares, axes, "share", **labels, by="position").assign(scores=scores, **pooled)
        for text in model.texts:
            shares = by_position([text], layers)
            yield long_table(shares, axes, "share", **labels, by="text", text=text.name).assign(**sample([text]))
        for tag in CONTENT + FUNCTION:
            if words := count_tagged(model, [tag]):
                shares = by_tag(model.natural, layers, [tag])
                yield long_table(shares, ["layer"], "share", **labels, by="tag", tag=tag, words=words).assign(**pooled)
