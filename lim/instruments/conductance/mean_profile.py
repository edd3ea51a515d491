"""A text's mean profile to within a stated error, for few nodes a window.

Three nodes give a rough profile of every window. A random sample is also integrated in full, and shows what the rough
rule misses on average. The sample grows until that average is known well enough.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

ROUGH_INTERVALS = 2
_DRAWS = 1000
#: Takes the starts of some windows. Gives their tables `conductance`, `windows` and `rough`.
Refine = Callable[[Sequence[int]], dict[str, pd.DataFrame]]


def refined_sample(starts: range, error: float, batch: int, refine: Refine) -> tuple[dict[str, pd.DataFrame], float]:
    """The tables of the sample, and the bound on the mean's error that it gives."""
    order = np.random.default_rng(0).permutation(starts).tolist()
    parts, gaps = [], []
    for first in range(0, len(order), batch):
        parts.append(refine(order[first : first + batch]))
        gaps.append(_shares(parts[-1]["conductance"]) - _shares(parts[-1]["rough"]))
        bound = error_bound(pd.concat(gaps).dropna(how="all").fillna(0), min(1, (first + batch) / len(order)))
        if bound <= error:
            break
    return {name: pd.concat([part[name] for part in parts]) for name in parts[0]}, bound


def error_bound(gaps: pd.DataFrame, sampled: float) -> float:
    """95% of samples put the mean gap within this of all windows' mean: L1 over positions, averaged over layers.

    `gaps` has a row for each window of the sample, and its columns are (layer, position).
    """
    if sampled == 1 or len(gaps) < 2:
        return 0 if sampled == 1 else np.inf
    centred, layers = (gaps - gaps.mean()).to_numpy(), gaps.columns.get_level_values("layer").nunique()
    means = np.random.default_rng(0).normal(size=(_DRAWS, len(gaps))) @ centred / (len(gaps) - 1)
    # The last layer has no error, and does not count.
    return float(np.quantile(np.abs(means).sum(1), 0.95) / max(1, layers - 1) * np.sqrt(1 - sampled))


def _shares(tokens: pd.DataFrame) -> pd.DataFrame:
    sums = tokens[tokens["position"] > 0].groupby(["window", "layer", "position"])["absolute"].sum()
    return (sums / sums.groupby(["window", "layer"]).transform("sum")).unstack(["layer", "position"])
