"""Positional profiles, and what is read off them: primacy, recency, consistency and word classes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from lim.instruments.conductance.agreement import corrected_r, signal
from lim.instruments.conductance.word_scores import CONTENT, FUNCTION, ModelScores, TextScores, pooled_mean, sample
from lim.stats.block_bootstrap import ratio, summarise

PROFILE_COLUMNS = ("model", "text", "layer", "position", "mean", "variance", "low", "high")


def edge(window: int) -> int:
    """The positions in a fifth of the window."""
    return max(1, round(window / 5))


def primacy(profile: np.ndarray) -> np.ndarray:
    """The share of the first fifth of positions, which are the last axis."""
    return ratio(profile[..., : edge(profile.shape[-1])].sum(-1), profile.sum(-1))


def recency(profile: np.ndarray) -> np.ndarray:
    return primacy(profile[..., ::-1])


def correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r along the last axis."""
    first, second = (values - values.mean(-1, keepdims=True) for values in (first, second))
    return ratio((first * second).sum(-1), np.sqrt((first**2).sum(-1) * (second**2).sum(-1)))


def consistency(model: ModelScores, corrected: bool = False) -> dict[str, np.ndarray]:
    """Each layer's resampled mean r over the pairs of texts of each kind that the model has."""
    profiles: dict[TextScores, Any] = {text: signal(text) if corrected else pooled_mean([text]) for text in model.texts}
    between: Any = corrected_r if corrected else correlation
    scrambled = [text for text in model.texts if text.scrambled]
    kinds = {"natural": list(combinations(model.natural, 2)), "scrambled": list(product(scrambled, model.natural))}
    r = {kind: [between(profiles[a], profiles[b]) for a, b in pairs] for kind, pairs in kinds.items()}
    r["all"] = r["natural"] + r["scrambled"]
    return {kind: np.mean(values, axis=0).clip(-1, 1) for kind, values in r.items() if values}


def long_table(resampled: np.ndarray, axes: Sequence[str], value: str, **labels: Any) -> pd.DataFrame:
    """A row for each cell of a resampled array, whose `axes` count from 1, with its interval."""
    estimate, low, high = summarise(resampled)
    places = {axis: index.ravel() + 1 for axis, index in zip(axes, np.indices(estimate.shape), strict=True)}
    return pd.DataFrame({**labels, **places, value: estimate.ravel(), "low": low.ravel(), "high": high.ravel()})


def stacked(tables: Iterable[pd.DataFrame], columns: Sequence[str] = ("model",)) -> pd.DataFrame:
    """The tables one under another; with none, an empty table that has `columns`."""
    tables = list(tables)
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(columns))


def profiles(models: Sequence[ModelScores]) -> pd.DataFrame:
    """The mean and variance over words, for each text, layer and position."""

    def of(model: ModelScores, text: TextScores) -> pd.DataFrame:
        table = long_table(pooled_mean([text]), ("layer", "position"), "mean", model=model.name, text=text.name)
        words = len(text.values)
        table.insert(5, "variance", text.values.var(0, ddof=1).ravel() if words > 1 and text.rough is None else np.nan)
        return table.assign(words=words, **sample([text]))

    return stacked((of(model, text) for model in models for text in model.texts), PROFILE_COLUMNS)


def primacy_recency(models: Sequence[ModelScores]) -> pd.DataFrame:
    """Each layer's primacy and recency, over the words of the natural texts."""
    return stacked(
        long_table(measure(pooled_mean(model.natural)), ["layer"], "share", model=model.name, measure=name).assign(
            uniform=edge(model.window) / model.window, **sample([t for t in model.measured if not t.scrambled])
        )
        for model in models
        if model.natural
        for name, measure in (("primacy", primacy), ("recency", recency))
    )


def text_consistency(models: Sequence[ModelScores]) -> pd.DataFrame:
    return stacked(
        long_table(r, ["layer"], "r", model=model.name, pairs=kind).assign(
            **sample(model.measured), corrected=corrected[0]
        )
        for model in models
        for (kind, r), corrected in zip(consistency(model).items(), consistency(model, True).values(), strict=True)
    )


def class_mean(model: ModelScores, tags: Sequence[str], one_token: bool = False) -> np.ndarray:
    """Each layer's resampled share for words with these tags, averaged over positions."""
    return pooled_mean(
        model.natural,
        lambda text: text.values.mean(2),
        lambda text: text.tagged(tags) & (text.one_token if one_token else True),
    )


def count_tagged(model: ModelScores, tags: Sequence[str]) -> int:
    return sum(int(text.tagged(tags).sum()) for text in model.natural)


def word_classes(models: Sequence[ModelScores]) -> pd.DataFrame:
    """The share by layer for each tag, and for all `content` and all `function` words."""
    groups = {**{tag: (tag,) for tag in CONTENT + FUNCTION}, "content": CONTENT, "function": FUNCTION}
    return stacked(
        long_table(class_mean(model, tags), ["layer"], "share", model=model.name, tag=name).assign(
            word_class="content" if tags[0] in CONTENT else "function",
            words=count_tagged(model, tags),
            **sample([text for text in model.measured if not text.scrambled]),
        )
        for model in models
        for name, tags in groups.items()
        if count_tagged(model, tags)
    )


def patching_profiles(model: str, text: TextScores, effects: pd.DataFrame) -> pd.DataFrame:
    """A text's profile by conductance and by the size of patching's effects, with each layer's r between the two."""
    patched = replace(text, tokens=effects.rename(columns={"effect": "signed"}), score="magnitude", rough=None)
    if not (len(text.word_index) and len(patched.word_index)):
        return stacked([])
    means = {"conductance": pooled_mean([text]), "patching": pooled_mean([patched])}
    agreement = long_table(correlation(*means.values()), ["layer"], "r")
    table = stacked(
        long_table(mean, ("layer", "position"), "mean", model=model, text=text.name, method=method)
        for method, mean in means.items()
    )
    return table.merge(agreement.rename(columns={"low": "r_low", "high": "r_high"})).assign(**sample([text]))
