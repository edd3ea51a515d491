"""`make findings`: copy the study's tables into docs/findings/, redraw its figures, and rewrite the table of verdicts.

Parts that are not in results/ are drawn from their committed tables, so this works in a fresh clone too.
"""

import re
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from lim.config.load import load_config
from lim.report.page import cell
from lim.stats.verdicts import OURS, deciding_rows, subject
from lim.store.paths import RESULTS
from scripts.published import RECORD, collect, redraw, redraw_map

PAGE = Path(__file__).resolve().parents[1] / "docs" / "findings.md"
COMMITTED = PAGE.with_suffix("")
#: Claims with a part for each model. L7 needs adapters below the ceiling, and L8 ones that have learned their task.
_OWN_PARTS = {"L7": "demands_", "L8": "tuned_"}
_TEXT = dict.fromkeys(("model", "reason", "scale", "task"), "str")
_TABLE = re.compile(r"(?<=<!-- make findings writes from here -->\n).*(?=<!-- to here -->)", re.DOTALL)


def shown_rows(folder: Path) -> pd.DataFrame:
    """Each claim's rows from the part that tested it on the most models, and then its stand-ins."""
    whole = {path.parent.name: pd.read_csv(path, dtype=_TEXT) for path in sorted(folder.glob("*/claims.csv"))}
    parts = {part: rows[rows["headline"] | rows["claim"].str.startswith(OURS)] for part, rows in whole.items()}
    claims = sorted(
        {name for rows in parts.values() for name in rows["claim"]},
        key=lambda name: (name[0] == OURS, name[0], int(name[1:])),
    )
    chosen = []
    for name in claims:
        having = {part: own for part, rows in parts.items() if len(own := rows[rows["claim"] == name])}
        named = [rows for part, rows in having.items() if part.startswith(_OWN_PARTS.get(name, ()))]
        chosen.append(pd.concat(named) if named else max(having.values(), key=lambda rows: rows["model"].nunique()))
        if set(chosen[-1]["verdict"]) == {"untestable"}:
            chosen += _stand_ins(pd.concat(whole.values()), name)
    return pd.concat(chosen).fillna(dict.fromkeys(_TEXT, ""))


def _stand_ins(rows: pd.DataFrame, claim: str) -> list[pd.DataFrame]:
    """The first condition that started from pretrained weights and could test the claim under the usual ablation."""
    conditions = rows["condition"].fillna("")
    usual = conditions.str.fullmatch(r"started from pretrained weights(, ordered_share=[\d.]+)?")
    judged = rows[usual & (rows["claim"] == claim) & (rows["verdict"] != "untestable")]
    return [
        own.assign(claim=f"{claim} †", statement=f"The same, {condition}")
        for condition, own in judged.groupby("condition")
    ][:1]


def verdict_table(folder: Path) -> str:
    lines = [("Id", "Claim", "Estimate", "95% interval", "Bar", "Verdict", "Scale", "Other models"), ("---",) * 8]
    for name, rows in shown_rows(folder).groupby("claim", sort=False):
        (model, row), *others = deciding_rows(rows).items()
        first = rows[rows["model"].map(subject) == model]
        which = [row[column].replace("_", " ") for column in ("task", "part") if first[column].nunique() > 1]
        lines.append(
            (
                str(name),
                row["statement"],
                cell(row["estimate"]) + (f" ({', '.join(which)})" if which else ""),
                f"{cell(row['low'])} to {cell(row['high'])}" if cell(row["low"]) else "",
                row["bar"],
                f"**{row['verdict']}**",
                f"{_short(row['model'])}: {row['scale']}".replace("t-interval over ", "").strip(": "),
                "; ".join(f"{_short(other)}: {own['verdict']}" for other, own in others),
            )
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _short(model: Any) -> str:
    """Without the family that tables put before a pretrained model's name."""
    return re.sub(r"^\w+ \((.*)\)$", r"\1", model)


def rewritten(page: str) -> str:
    return _TABLE.sub(lambda _: verdict_table(COMMITTED), page)


def main() -> None:
    faults = redraw_map(PAGE.parent / "images" / "audit_map.csv")
    for part in load_config({"preset": "study"}).parts:
        results = RESULTS / f"study-{part}"
        if (results / "report.html").exists():
            collect(results, COMMITTED / part)
            print(f"Copied the part {part} from {results}")
        if (COMMITTED / part / RECORD).exists():
            faults += redraw(COMMITTED / part)
    PAGE.write_text(rewritten(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
