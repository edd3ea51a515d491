"""The tables of a retrieval run in plain sentences."""

import math
from typing import Any

import pandas as pd

TASK_NAMES = {
    "key_value": "key-value retrieval",
    "needle": "needle retrieval",
    "key_value_file": "key-value retrieval from a file",
    "documents": "questions on documents",
}
REMEDY_NAMES = {
    "none": "plain",
    "reorder": "putting the best matches at the edges",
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


def describe_retrieval(model: str, shapes: pd.DataFrame, remedies: pd.DataFrame) -> list[str]:
    """For each task at its longest length: the shape, its size, the worst position, and each remedy."""
    sentences = []
    for task, rows in shapes.groupby("task", sort=False):
        longest = rows[rows["context_length"] == rows["context_length"].max()]
        accuracy, log_p = (longest[longest["measure"] == name].to_dict("records")[0] for name in ("accuracy", "log_p"))
        sentences += _shape_sentences(model, accuracy, log_p)
        tried = remedies[(remedies["task"] == task) & (remedies["context_length"] == accuracy["context_length"])]
        sentences += [_remedy_sentence(*pair.to_dict("records")) for _, pair in tried.groupby("remedy", sort=False)]
    return sentences


def describe_untried(reasons: dict[str, str]) -> list[str]:
    return [f"{REMEDY_NAMES[remedy].capitalize()} was not tried: {why}." for remedy, why in reasons.items()]


def _shape_sentences(model: str, accuracy: dict[Any, Any], log_p: dict[Any, Any]) -> list[str]:
    places = {"start": "at the start", "middle": "in the middle", "end": "at the end"}
    *others, last = (
        f"{accuracy[name]:.0%} {where}" for name, where in places.items() if not math.isnan(accuracy[name])
    )
    setting = f"{TASK_NAMES[accuracy['task']]} at {accuracy['context_length']:,} tokens"
    finding = _FINDINGS[accuracy["shape"]].format_map(accuracy)
    gap = f"Accuracy at the {accuracy['lower']} is {_size(accuracy, 'size')} below that at the {accuracy['higher']}"
    if accuracy["shape"] in _FLAT:
        gap = f"The largest gap between two of these is {_size(accuracy, 'size')}"
    sentences = [
        f"In {setting}, {model} {finding}: accuracy is {', '.join(others)} and {last}.",
        f"{gap} ({_interval(accuracy)}; {accuracy['trials']} {'trial' if accuracy['trials'] == 1 else 'trials'}).",
    ]
    if accuracy["shape"] in _FLAT and log_p["shape"] not in _FLAT:
        sentences.append(
            f"Judged by the answer's log-probability, it {_FINDINGS[log_p['shape']].format_map(log_p)}, "
            f"by {_size(log_p, 'size')} ({_interval(log_p)})."
        )
    if accuracy["worst"] == accuracy["best"]:
        return [*sentences, "No position has a lower accuracy than another."]
    worst = f"The worst position is {accuracy['worst_position']} of {accuracy['items']}, at {accuracy['worst']:.0%}"
    return [*sentences, f"{worst}{', which may be chance' if accuracy['shape'] in _FLAT else ''}."]


def _remedy_sentence(accuracy: dict[Any, Any], log_p: dict[Any, Any]) -> str:
    verdict = {"helped": "helped", "hurt": "hurt", "unclear": "made no clear difference to accuracy"}[
        accuracy["effect"]
    ]
    sentence = (
        f"{REMEDY_NAMES[accuracy['remedy']].capitalize()} {verdict}: from {accuracy['plain']:.0%} to "
        f"{accuracy['remedied']:.0%} on the same questions ({_size(accuracy, 'change', '+')}, {_interval(accuracy)})."
    )
    if accuracy["effect"] == "unclear" and log_p["effect"] != "unclear":
        moved = "raised" if log_p["effect"] == "helped" else "lowered"
        sentence += f" It {moved} the answer's log-probability ({_size(log_p, 'change', '+')}, {_interval(log_p)})."
    return sentence


def _number(row: dict[Any, Any], name: str, sign: str = "") -> str:
    return f"{100 * row[name]:{sign}z.0f}" if row["measure"] == "accuracy" else f"{row[name]:{sign}z.2f}"


def _size(row: dict[Any, Any], name: str, sign: str = "") -> str:
    return f"{_number(row, name, sign)} {'points' if row['measure'] == 'accuracy' else 'nats'}"


def _interval(row: dict[Any, Any]) -> str:
    return "no interval" if math.isnan(row["low"]) else f"95% interval {_number(row, 'low')} to {_number(row, 'high')}"
