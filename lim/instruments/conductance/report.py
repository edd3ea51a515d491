"""From stored conductance to the profile, a sentence and its figure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from lim.instruments.base import Stored
from lim.instruments.conductance.profiles import primacy_recency, profiles
from lim.instruments.conductance.word_scores import ModelScores, TextScores

if TYPE_CHECKING:
    from lim.plots.style import Drawing


def scores(run: Stored, score: str = "absolute") -> ModelScores:
    tokens, windows = (pd.read_parquet(run.folder / f"{name}.parquet") for name in ("conductance", "windows"))
    texts = [
        TextScores(str(name), run.settings.windows.window, tokens[tokens["text"] == name], own, score)
        for name, own in windows.groupby("text", sort=False)
    ]
    return ModelScores(run.model, run.facts["family"], texts)


def tables(run: Stored) -> dict[str, pd.DataFrame]:
    return {"profile": profiles([scores(run)])}


def summary(run: Stored, _tables: dict[str, pd.DataFrame]) -> list[str]:
    model = scores(run)
    shares, windows = primacy_recency([model]), model.measured[0].windows
    if shares.empty:
        return ["There is no layer profile: too many windows gave numbers that are not finite."]
    recency = shares.loc[shares["measure"] == "recency", "share"].tolist()[: max(1, model.layers - 1)]
    found = (
        f"The last fifth of a {model.window}-word window gets {recency[0]:.0%} of the conductance "
        f"in layer 1 and {recency[-1]:.0%} in layer {len(recency)}."
    )
    doubt = f"Treat that with care: only {windows['converged'].sum()} of {len(windows)} windows converged."
    return [found, doubt] if windows["converged"].mean() < 0.9 else [found]


def figures(_runs: Sequence[Stored], tables: dict[str, pd.DataFrame]) -> dict[str, "Drawing"]:
    from lim.instruments.conductance.figures.layer_profiles import draw

    return {"layer_profiles": draw(tables["profile"])}
