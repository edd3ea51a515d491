"""Is a profile learned or built in? A pretrained model beside its own architecture with random weights."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from lim.instruments.conductance.profiles import correlation, edge, long_table, primacy, recency, stacked
from lim.instruments.conductance.word_scores import ModelScores, pooled_mean, sample
from lim.stats.intervals import t_interval


def beside_twins(model: ModelScores, twins: Sequence[ModelScores]) -> pd.DataFrame:
    """By `weights` and layer: the `share` of each position, `primacy`, `recency`, and the twins' `r` with the model.

    Several twins, which differ in their seed, get a t-interval; the model and a lone twin get the block bootstrap.
    """
    if not all(one.natural for one in (model, *twins)):
        return stacked([])
    learned = pooled_mean(model.natural)
    measures: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "share": lambda profile: profile,
        "primacy": primacy,
        "recency": recency,
        "r": lambda profile: correlation(profile, learned),
    }
    tables = []
    for weights, group in (("pretrained", [model]), ("random", twins)):
        means = [pooled_mean(one.natural) for one in group]
        about = sample([text for one in group for text in one.measured])
        about |= {"seeds": len(group), "uniform": edge(model.window) / model.window}
        for name, measure in measures.items():
            if (weights, name) == ("pretrained", "r"):
                continue
            axes = ["layer", "position"] if name == "share" else ["layer"]
            table = long_table(measure(means[0]), axes, "mean", model=model.name, weights=weights, measure=name)
            if len(group) > 1:
                by_seed = np.column_stack([measure(mean)[0].ravel() for mean in means])
                table[["mean", "low", "high"]] = [t_interval(values) for values in by_seed]
            tables.append(table.assign(**about))
    return stacked(tables)
