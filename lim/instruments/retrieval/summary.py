"""The tables of a retrieval run in plain sentences."""

import math
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import pandas as pd

from lim.instruments.retrieval import PLAIN
from lim.instruments.retrieval.measures import RELIABLE

TASK_NAMES = {
    "key_value": "key-value retrieval",
    "needle": "needle retrieval",
    "multi_needle": "retrieval of several needles",
    "chain": "following a chain of facts",
    "near_miss": "retrieval among near misses",
    "indirect": "retrieval without shared words",
    "key_value_file": "key-value retrieval from a file",
    "documents": "questions on documents",
}
REMEDY_NAMES = {
    "none": "plain",
    "reorder": "putting the best matches at the edges",
    "fallible_reorder": "reordering by a ranker that makes mistakes",
    "voting": "voting over orders",
    "attention_sorting": "sorting by attention",
    "calibration": "calibrating attention",
    "rotary": "rescaling rotary positions",
    "sink_ablation": "ablating the attention sinks",
    "strongest_head_ablation": "ablating the strongest heads (none is a sink)",
}
_FINDINGS = {
    "loses_middle": "loses the middle",
    "loses_ends": "loses both ends",
    "loses_start": "loses the start",
    "loses_end": "loses the end",
    "favours_start": "favours the start",
    "favours_end": "favours the end",
    "rises": "does better the later the answer is",
    "falls": "does worse the later the answer is",
    "uneven": "does worse at the {lower} than at the {higher}",
    "dip": "dips at position {worst_position}",
    "fails_everywhere": "fails everywhere",
    "fails_nowhere": "fails nowhere",
    "no_clear_effect": "shows no clear effect of position",
}
_FLAT = ("fails_everywhere", "fails_nowhere", "no_clear_effect")
_PLACES = {"start": "at the start", "middle": "in the middle", "end": "at the end"}
Row = dict[Any, Any]


def describe_doubts(model: str, answers: pd.DataFrame, shapes: pd.DataFrame, facts: Mapping[str, Any]) -> list[str]:
    """What a reader must know before any finding."""
    doubts, plain = [], answers[answers["remedy"] == PLAIN]
    if len(errors := answers.loc[answers["outcome"] == "failed", "error"]):
        causes = errors.groupby(errors.str.replace(r"\(.*|: it read.*", "", regex=True)).agg(["size", "first"])
        listed = "; ".join(f"{count} like this: {cause}" for count, cause in causes.nlargest(3, "size").to_numpy())
        doubts.append(
            f"{len(errors)} of {len(answers)} requests to {model} failed, and are neither right nor wrong ({listed})."
        )
    judged = set(shapes[["task", "context_length"]].itertuples(index=False, name=None))
    for task, length in plain[["task", "context_length"]].drop_duplicates().itertuples(index=False):
        if (task, length) not in judged:
            doubts.append(f"Too many requests failed to judge {TASK_NAMES[task]} at {length:,} tokens.")
    if cut := int((plain["outcome"] == "cut").sum()):
        limit = (
            "--thinking-tokens" if (plain.loc[plain["outcome"] == "cut", "thought"] != "").any() else "--max-new-tokens"
        )
        doubts.append(f"{cut} of {len(plain)} replies of {model} ran out of tokens, and count as wrong; raise {limit}.")
    if "lead" not in plain and (unread := int((~plain["reply"].str.contains(r"\d")).sum())):
        stopped = f"lim 0.1.0 stopped {unread} of {len(plain)} replies of {model} before any number"
        doubts.append(f"{stopped}, which can wrong a chat model; `--forcerun audit_retrieval` asks again.")
    if facts.get("sampled"):
        doubts.append(f"The server of {model} refuses a temperature of 0, so its replies are sampled.")
    return doubts


def describe_retrieval(model: str, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """For each task: the shape and each remedy at its longest length, then the other lengths, and what follows."""
    sentences, remedies, answers = [], tables["remedies"], tables["answers"]
    for task, rows in tables["shapes"].groupby("task", sort=False):
        *shorter, accuracy = lengths = rows[rows["measure"] == "accuracy"].to_dict("records")
        at = {"task": task, "context_length": accuracy["context_length"]}
        tokens = _only(answers, **at, remedy=PLAIN).query("outcome != 'failed'")["tokens"]
        sentences += _shape_sentences(model, accuracy, _only(rows, **at, measure="log_p").to_dict("records"), tokens)
        sentences += [
            _remedy_sentence(*pair.to_dict("records"))
            for _, pair in _only(remedies, **at).groupby("remedy", sort=False)
        ]
        sentences += [
            f"At {row['context_length']:,} tokens it {_finding(row)}: {_accuracies(row)}." for row in reversed(shorter)
        ]
        sentences += [
            _reliability(lengths, sorted(_only(answers, task=task)["context_length"].unique())),
            _advice(lengths),
        ]
    if "controls" in tables and len(controls := tables["controls"].dropna(subset="accuracy")):
        names = {"no_documents": "with no documents", "right_document": "with the right one alone"}
        parts = (
            f"{row.accuracy:.0%} {names[row.control]} ({row.low:.0%} to {row.high:.0%})"
            for row in controls.itertuples()
        )
        sentences.append(f"Accuracy is {' and '.join(parts)}.")
    return sentences


def _only(table: pd.DataFrame, **values: Any) -> pd.DataFrame:
    return table[(table[list(values)] == pd.Series(values)).all(axis="columns")]


def _finding(row: Row) -> str:
    return _FINDINGS[row["shape"]].format_map(row)


def _accuracies(row: Row) -> str:
    *others, last = (f"{row[name]:.0%} {where}" for name, where in _PLACES.items() if not math.isnan(row[name]))
    return f"accuracy is {', '.join(others)} and {last}"


def _reliability(lengths: list[Row], tested: list[int]) -> str:
    def weakest(row: Row) -> float:
        dip = [row["worst"]] * (row["shape"] == "dip")
        return min(value for value in (row["mean"], *dip, *(row[name] for name in _PLACES)) if not math.isnan(value))

    judged = [row for row, length in zip(lengths, tested, strict=False) if row["context_length"] == length]
    if not judged:
        return "Too many requests failed to say up to which length it is reliable."
    good = list(takewhile(lambda row: weakest(row) >= RELIABLE, judged))
    meaning = f"at least {RELIABLE:.0%} right at the start, in the middle and at the end"
    if not good:
        return f"It is not reliable even at {lengths[0]['context_length']:,} tokens, where that means {meaning}."
    found = f"It is reliable up to {good[-1]['context_length']:,} tokens"
    found += ", the longest length tested" * (len(good) == len(tested))
    low = min(row["weakest_low"] for row in good)
    return f"{found}: {meaning}." + f" More trials would be needed to rule out {low:.0%}." * (not low >= RELIABLE)


def _advice(lengths: list[Row]) -> str:
    """From the longest length at which position matters."""
    if not (row := next((row for row in reversed(lengths) if row["shape"] not in _FLAT), None)):
        return "No place for the best document was clearly better than another."
    if row["shape"] == "dip":
        depth = (row["worst_position"] - 1) / (row["items"] - 1)
        return f"Keep the best document away from {depth:.0%} of the way through the prompt."
    best = max((name for name in _PLACES if name in row["higher"]), key=row.__getitem__)
    return (
        f"Put the best document {_PLACES[best]}, where accuracy is {row[best]:.0%} at {row['context_length']:,} tokens."
    )


def describe_choice(tables: Mapping[str, pd.DataFrame], tried: Mapping[str, Any]) -> list[str]:
    for best in tables["recommendation"].assign(measure="accuracy").to_dict("records"):
        cost = _only(tables["remedy_costs"], remedy=best["remedy"]).nlargest(1, "context_length").iloc[0]
        gain = f"{_size(best, 'change', '+')} ({_interval(best)})"
        price = f"{cost['tokens_ratio']:.1f} times the tokens"
        return [f"We recommend {REMEDY_NAMES[best['remedy']]}: {gain}, for {price}."]
    helped = tables["remedies"].query("measure == 'accuracy' and effect == 'helped'")["remedy"].unique()
    partly = "it hurt elsewhere, or its gain over all tasks at the greatest length is not clear"
    probes = [f"{REMEDY_NAMES[name]} helped, but {tried[name]['probe'] or partly}" for name in helped]
    return [f"No remedy is recommended: {'; '.join(probes) or 'none helped clearly, allowing for the number tried'}."]


def describe_untried(reasons: dict[str, str]) -> list[str]:
    return [f"{REMEDY_NAMES[remedy].capitalize()} was not tried: {why}." for remedy, why in reasons.items()]


def _shape_sentences(model: str, accuracy: Row, log_p: list[Row], tokens: pd.Series) -> list[str]:
    setting = f"{TASK_NAMES[accuracy['task']]} at {accuracy['context_length']:,} tokens"
    if not 0.85 * accuracy["context_length"] <= tokens.min() <= tokens.max() <= 1.05 * accuracy["context_length"]:
        setting += f" (the prompts had {tokens.min():,} to {tokens.max():,})"
    gap = f"Accuracy at the {accuracy['lower']} is {_size(accuracy, 'size')} below that at the {accuracy['higher']}"
    if accuracy["shape"] in _FLAT:
        gap = f"The largest gap between two of these is {_size(accuracy, 'size')}"
    sentences = [
        f"In {setting}, {model} {_finding(accuracy)}: {_accuracies(accuracy)}.",
        f"{gap} ({_interval(accuracy)}; {accuracy['trials']} {'trial' if accuracy['trials'] == 1 else 'trials'}).",
    ]
    sentences += [
        f"Judged by the answer's log-probability, it {_finding(row)}, by {_size(row, 'size')} ({_interval(row)})."
        for row in log_p
        if accuracy["shape"] in _FLAT and row["shape"] not in _FLAT
    ]
    if accuracy["worst"] == accuracy["best"]:
        return [*sentences, "No position has a lower accuracy than another."]
    worst = f"The worst position is {accuracy['worst_position']} of {accuracy['items']}"
    worst += f", where accuracy is {accuracy['worst']:.0%}"
    return [*sentences, f"{worst}{', which may be chance' if accuracy['shape'] in _FLAT else ''}."]


def _remedy_sentence(accuracy: Row, log_p: Row | None = None) -> str:
    verdict = {"helped": "helped", "hurt": "hurt", "unclear": "made no clear difference to accuracy"}[
        accuracy["effect"]
    ]
    sentence = (
        f"{REMEDY_NAMES[accuracy['remedy']].capitalize()} {verdict}: from {accuracy['plain']:.0%} to "
        f"{accuracy['remedied']:.0%} on the same questions ({_size(accuracy, 'change', '+')}, {_interval(accuracy)})."
    )
    if accuracy["effect"] == "unclear" and log_p and log_p["effect"] != "unclear":
        moved = "raised" if log_p["effect"] == "helped" else "lowered"
        sentence += f" It {moved} the answer's log-probability ({_size(log_p, 'change', '+')}, {_interval(log_p)})."
    return sentence


def _number(row: Row, name: str, sign: str = "") -> str:
    return f"{100 * row[name]:{sign}z.0f}" if row["measure"] == "accuracy" else f"{row[name]:{sign}z.2f}"


def _size(row: Row, name: str, sign: str = "") -> str:
    return f"{_number(row, name, sign)} {'points' if row['measure'] == 'accuracy' else 'nats'}"


def _interval(row: Row) -> str:
    return "no interval" if math.isnan(row["low"]) else f"95% interval {_number(row, 'low')} to {_number(row, 'high')}"
