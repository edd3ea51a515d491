"""One remedy or none, and the lines that apply it."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from lim.config.audit import RetrievalSettings
from lim.instruments.base import Stored
from lim.instruments.retrieval.measures import mean_difference, paired

_COLUMNS = ["remedy", "change", "low", "high", "settings"]


def best_remedy(answers: pd.DataFrame, effects: pd.DataFrame, tried: Mapping[str, Any]) -> pd.DataFrame:
    """The one with the greatest clear gain at the tasks' greatest lengths, if it is no probe and hurt nowhere.

    The intervals hold for all that were `tried` at once, so the greatest of several is not clear by luck.
    """
    longest = answers[answers["context_length"] == answers.groupby("task")["context_length"].transform("max")]
    hurt, rows = set(effects.query("measure == 'accuracy' and effect == 'hurt'")["remedy"]), []
    for name, about in tried.items():
        after, before = paired(longest, name)
        change = mean_difference(after - before, "accuracy", len(tried))
        if change.low > 0 and not about["probe"] and name not in hurt:
            rows.append([name, *change, json.dumps(about["settings"])])
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values(
        "change", ascending=False, kind="stable", ignore_index=True
    )[:1]


def lines_for(run: Stored, remedy: str) -> str:
    """A script that puts one of the run's own questions. Users' text goes in only through `repr`."""
    facts, example = run.facts, json.loads((run.folder / "examples.json").read_text(encoding="utf-8"))[remedy]
    keys = {"task": example["task"], "template": example["template"], **facts["remedies"][remedy]["settings"]}
    for key in ("system", "chat_template", "thinking_tokens", "max_new_tokens", "needles"):
        if (value := getattr(run.settings, key)) != RetrievalSettings.model_fields[key].default:
            keys[key] = value
    if facts["family"] == "served":
        keys |= {"endpoint": facts["device"], "key_variable": facts.get("key_variable")}
    else:
        keys["dtype"] = None if facts["dtype"] == "float32" else facts["dtype"]
        keys["revision"] = None if "@" in facts["model"] else facts["revision"]
    named = [f"{key}={value!r}" for key, value in keys.items() if value is not None]
    given = [name for name in ("question", "documents", "scores") if example[name] is not None]
    lines = ["import lim", "", f"ask = lim.remedy({', '.join([repr(facts['model']), repr(remedy), *named])})"]
    lines += [f"{name} = {example[name]!r}" for name in given]
    return "\n".join([*lines, f"print(ask({', '.join(given)}))  # begins with {example['reply']!r}", ""])
