"""A preset's report: its verdicts, its figures, and the runs that they come from."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lim.report.lineage import lineage
from lim.report.page import cell, render
from lim.stats.verdicts import OURS, overall, subject

_COLUMNS = ["part", "model", "task", "condition", "estimate", "95% interval", "bar", "verdict", "reason"]
_STUDIES = {"M": "Memory demands", "P": "Layer profiles", OURS: "Our own claims, which are not the papers'"}


@dataclass(frozen=True)
class _Claim:
    id: str
    statement: str
    #: The models that reach each verdict under the default condition.
    verdicts: dict[str, list[str]]
    scales: list[str]
    rows: pd.DataFrame


def preset_report(preset: str, figures: Mapping[Path, str], claims: Path, diagram: Path, without: Sequence[str]) -> str:
    """The page, as HTML. `figures` maps each PNG file to its caption."""
    records = lineage([*figures, claims])
    runs: dict[str, dict[str, Any]] = defaultdict(dict)
    for path, record in sorted(records.items()):
        if path.is_dir():
            runs[record["stage"]][path.name] = _facts(record)
    return render(
        "preset.html",
        title=f"Positional bias: the {preset} preset",
        preset=preset,
        without=without,
        studies=_studies(pd.read_parquet(claims)),
        figures=figures,
        diagram=diagram,
        stages=_stages(records.values()),
        runs=runs,
        packages=_packages(records.values()),
        finished=max(record["created"] for record in records.values()),
    )


def _studies(table: pd.DataFrame) -> dict[str, list[_Claim]]:
    studies = defaultdict(list)
    for name in sorted(set(table["claim"]), key=lambda name: (name[0] == OURS, name[0], len(name), name)):
        studies[_STUDIES.get(name[0], "Other claims")].append(_claim(name, table[table["claim"] == name]))
    return studies


def _claim(name: str, rows: pd.DataFrame) -> _Claim:
    verdicts = defaultdict(list)
    headline = rows if name[0] == OURS else rows[rows["headline"].astype(bool)]
    models = headline["model"].fillna("").map(subject)
    # A part that names no model, such as one that the preset lacks, counts for every model.
    for model in list(filter(None, models.unique())) or [""]:
        verdicts[overall(headline.loc[models.isin([model, ""]), "verdict"])].append(model)
    shown = rows.sort_values("headline", ascending=False, kind="stable").copy()
    bounds = zip(shown["low"], shown["high"], strict=True)
    shown["95% interval"] = [f"{cell(low)} to {cell(high)}" if cell(low) else "" for low, high in bounds]
    shown["reason"] = [
        "; ".join(filter(None, [cell(reason), "" if expected else "the paper names this as an exception"]))
        for reason, expected in zip(shown["reason"], shown["paper_expects"], strict=True)
    ]
    scales = [scale for scale in dict.fromkeys(map(cell, headline["scale"])) if scale]
    used = [column for column in _COLUMNS if any(map(cell, shown[column]))]
    return _Claim(name, rows["statement"].iloc[0], dict(verdicts), scales, shown[used])


def _facts(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
        for name, value in record.items()
        if name not in ("stage", "packages", "read", "upstream") and value not in (None, "", {})
    }


def _stages(records: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(list(records), columns=["stage", "seconds", "created"]).sort_values("created")
    stages = table.groupby("stage", sort=False).agg(
        artefacts=("stage", "size"), seconds=("seconds", "sum"), first=("created", "min"), last=("created", "max")
    )
    return stages.reset_index(names="rule")


def _packages(records: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Every version that had a hand in the results; more than one means an upgrade between runs."""
    versions: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        for name, version in record["packages"].items():
            versions[name][version] += 1
    return {name: ", ".join(version for version, _ in counts.most_common()) for name, counts in versions.items()}
