"""From what an audit stored about each model to its tables and its summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from lim.instruments.conductance.profiles import primacy_recency, profiles
from lim.instruments.conductance.word_scores import ModelScores
from lim.instruments.prompted_recall.report import prompted_curves
from lim.instruments.retrieval.measures import remedy_table, retrieval_table, shape_table
from lim.instruments.retrieval.summary import describe_retrieval, describe_untried
from lim.instruments.sinks.report import describe_sinks


@dataclass(frozen=True)
class Audited:
    """The raw results of one model."""

    name: str
    #: What `Pretrained.facts` says.
    facts: dict[str, Any]
    answers: pd.DataFrame
    #: Why a remedy was left out.
    untried: dict[str, str]
    events: pd.DataFrame
    replies: pd.DataFrame
    sinks: pd.DataFrame
    attention: pd.DataFrame
    sink_samples: int
    scores: ModelScores


@dataclass(frozen=True)
class Audit:
    """Every table has a column `model`; the rest is as `lim.retrieve`, `recall`, `sinks` and `profile` give it."""

    #: By model, the findings on retrieval and the remedies in plain sentences.
    summary: dict[str, list[str]]
    retrieval: pd.DataFrame
    shapes: pd.DataFrame
    remedies: pd.DataFrame
    answers: pd.DataFrame
    events: pd.DataFrame
    replies: pd.DataFrame
    spc: pd.DataFrame
    pfr: pd.DataFrame
    crp: pd.DataFrame
    counts: pd.DataFrame
    sinks: pd.DataFrame
    profile: pd.DataFrame


def audit_tables(models: Sequence[Audited]) -> Audit:
    summary, parts = {}, []
    for model in models:
        shapes, remedies = shape_table(model.answers), remedy_table(model.answers)
        summary[model.name] = describe_retrieval(model.name, shapes, remedies) + describe_untried(model.untried)
        tables = {"retrieval": retrieval_table(model.answers), "shapes": shapes, "remedies": remedies}
        tables |= {name: getattr(model, name) for name in ("answers", "events", "replies", "sinks")}
        tables |= prompted_curves(model.events, model.replies)
        parts.append({name: table.assign(model=model.name)[["model", *table]] for name, table in tables.items()})
    joined = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
    return Audit(summary, **joined, profile=profiles([model.scores for model in models]))


def describe_inside(model: Audited, threshold: float) -> list[str]:
    """The sinks and the layer profile in plain sentences."""
    shares, windows = primacy_recency([model.scores]), model.scores.measured[0].windows
    if shares.empty:
        profile = "There is no layer profile: too many windows gave numbers that are not finite."
    else:
        recency = shares.loc[shares["measure"] == "recency", "share"].tolist()[: max(1, model.scores.layers - 1)]
        profile = (
            f"The last fifth of a {model.scores.window}-word window gets {recency[0]:.0%} of the conductance "
            f"in layer 1 and {recency[-1]:.0%} in layer {len(recency)}."
        )
        if windows["converged"].mean() < 0.9:
            profile += f" Treat that with care: only {windows['converged'].sum()} of {len(windows)} windows converged."
    return [describe_sinks(model.sinks, threshold), profile]
