"""A preset's main findings in sentences, and the figure that shows each claim."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from lim.report.page import cell
from lim.stats.verdicts import OURS, overall, subject

#: In the order of the page, each figure with the claims that it shows.
SHOWN_IN = {
    "u_curve": ("L1", "L2", "L3"),
    "primacy_recency": ("P2", "P4", "L5"),
    "tuning": ("L7", "L8"),
    "trace": ("L6",),
    "human_vs_model": ("M5", "M6"),
    "task_demands": ("M1", "M4"),
    "recall_behaviour": ("M2", "M3", "M17"),
    "architectures": ("M7", "M8", "L4"),
    "sink_ablation": ("M9", "M10", "M11", "M12", "M18"),
    "completion": ("M13", "M14", "M15"),
    "position_ablation": ("M16",),
    "layer_profiles": ("P3", "P5", "P6", "P12"),
    "text_consistency": ("P1",),
    "word_classes": ("P7", "P11"),
    "layer_dominance": ("P8", "P9"),
    "long_window": ("P10",),
}
_DEPTH = "the share recalled at the worse end, less that in the middle, is {}"
#: For the claims that open the page: a part, or "" for the one that decides; the question; and what its estimate is.
_MAIN = {
    "M5": (
        "",
        "Does a model lose the middle of a list if it learns to recall both all of it and its last items?",
        _DEPTH,
    ),
    "L1": ("", "Does it under our own recipe, with partly ordered answers and brief training?", _DEPTH),
    "M2": ("", "Does recall begin at the start?", "it does so {} times as often as chance"),
    "M9": ("", "Do attention sinks form, heads that give the first token over 0.8?", "the strongest head gives it {}"),
    "P2": ("", "Do deeper layers rely more on the last words?", "the rank correlation of their share with depth is {}"),
    "L6": (
        "effect follows attention",
        "Is an answer lost where it gets little attention?",
        "effect and attention correlate at {}",
    ),
    "L7": (
        "",
        "Does retrieval follow the demand that it is tuned on?",
        "the middle's lead differs by {} between two demands",
    ),
}
_ANSWERS = {"holds": "Yes.", "fails": "No.", "undecided": "The data cannot tell."}


@dataclass(frozen=True)
class Finding:
    claim: str
    question: str
    answer: str
    evidence: str
    scale: str


def judged(rows: pd.DataFrame) -> pd.DataFrame:
    """A claim's rows that count towards its verdict."""
    return rows if rows["claim"].iloc[0].startswith(OURS) else rows[rows["headline"].astype(bool)]


def main_findings(claims: pd.DataFrame) -> Iterator[Finding]:
    """Each is about the first model that could test it. A preset with no headline rows gives its own condition's."""
    for name, (part, question, sentence) in _MAIN.items():
        if not len(rows := claims[(claims["claim"] == name) & (claims["verdict"] != "untestable")]):
            continue
        rows = judged(rows) if len(judged(rows)) else rows[rows["condition"] == rows["condition"].iloc[0]]
        models = rows["model"].map(subject)
        verdicts = {model: overall(own["verdict"]) for model, own in rows.groupby(models, sort=False)}
        (model, word), *others = verdicts.items()
        own = rows[models == model]
        row = own[own["part"] == part if part in set(own["part"]) else own["verdict"] == word].iloc[0]
        interval = f" (95% interval {cell(row['low'])} to {cell(row['high'])})" if cell(row["low"]) else ""
        about = "; ".join(filter(None, [row["scale"], row["condition"] * (row["condition"] != "default")]))
        evidence = f"In {model}, {sentence.format(cell(row['estimate']))}{interval}."
        evidence += "".join(f" In {other}: {_ANSWERS[own].lower()}" for other, own in others)
        yield Finding(name, question, _ANSWERS[word], evidence, about)
