"""The workflow's tables of the layer-profile study: stored runs in, one table out."""

import pandas as pd

from lim.instruments.conductance import profiles
from lim.instruments.conductance.dominance import dominance
from lim.instruments.conductance.word_scores import read_scores
from lim.store.job import Inputs
from lim.studies.layers.random_twins import beside_twins


def profile_table(inputs: Inputs, score: str) -> pd.DataFrame:
    return profiles.profiles(read_scores(inputs, score))


def text_consistency_table(inputs: Inputs, score: str) -> pd.DataFrame:
    return profiles.text_consistency(read_scores(inputs, score))


def primacy_recency_table(inputs: Inputs, score: str) -> pd.DataFrame:
    return profiles.primacy_recency(read_scores(inputs, score))


def word_classes_table(inputs: Inputs, score: str) -> pd.DataFrame:
    return profiles.word_classes(read_scores(inputs, score))


def dominance_table(inputs: Inputs, score: str) -> pd.DataFrame:
    return dominance(read_scores(inputs, score))


def long_window_table(inputs: Inputs, score: str) -> pd.DataFrame:
    """All of the above for the long window, told apart by the column `analysis`."""
    models = read_scores(inputs, score)
    analyses = (
        profiles.profiles,
        profiles.text_consistency,
        profiles.primacy_recency,
        profiles.word_classes,
        dominance,
    )
    tables = {analysis.__name__: analysis(models) for analysis in analyses}
    return profiles.stacked(table.assign(analysis=name) for name, table in tables.items() if len(table))


def patching_table(inputs: Inputs, score: str) -> pd.DataFrame:
    texts = {(model.name, text.name): text for model in read_scores(inputs, score) for text in model.measured}
    return profiles.stacked(
        profiles.patching_profiles(
            source.labels["model"],
            texts[source.labels["model"], source.labels["text"]],
            pd.read_parquet(source.path / "patching.parquet"),
        )
        for source in inputs["patching"]
    )


def random_twins_table(inputs: Inputs, score: str) -> pd.DataFrame:
    seeds = dict.fromkeys(source.labels["seed"] for source in inputs["random"])
    twins = [
        read_scores(
            {"random": [source for source in inputs["random"] if source.labels["seed"] == seed]}, score, "random"
        )
        for seed in seeds
    ]
    return profiles.stacked(
        beside_twins(model, own) for model, *own in zip(read_scores(inputs, score), *twins, strict=True)
    )
