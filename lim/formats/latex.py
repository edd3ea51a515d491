"""Tables and captions for a paper, in which users' text stays text."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"\\text{name}{{}}" for sign, name in _NAMED.items()}
# After a row's end, LaTeX would read these two as options of the line break.
_ESCAPES |= {"[": "{[}", "*": "{*}"}


def escaped(text: str) -> str:
    text = " ".join(text.split()).translate(str.maketrans(_ESCAPES))
    return re.sub(r"-(?=-)", "-{}", re.sub(r"(?<!\w)'(.*?)'(?!\w)", r"`\1'", text))


def _number(value: float) -> str:
    if np.isinf(value):
        return "-" * (value < 0) + r"\infty"
    if 0 < abs(value) < 1e-4:
        digits, power = f"{value:.2e}".split("e")
        return rf"{digits}\times10^{{{int(power)}}}"
    return f"{value:.0f}" if abs(value) >= 999.5 else np.format_float_positional(value, 3, False, False, "-")


def write_latex(table: pd.DataFrame, path: Path) -> None:
    """It needs the packages booktabs and longtable. Measurements get three digits."""

    def cell(value: object) -> str:
        if pd.isna(value) is True:
            return ""
        if isinstance(value, float) or (isinstance(value, int) and value < 0):
            return f"${_number(value)}$"
        return escaped(str(value))

    def row(cells: Iterable[object]) -> str:
        return f"{' & '.join(map(cell, cells))} \\\\"

    numbers = table.select_dtypes("number").columns
    columns = "".join("r" if name in numbers else "l" for name in table) or "l"
    lines = [f"\\begin{{longtable}}{{{columns}}}", "\\toprule", row(table.columns), "\\midrule", "\\endhead"]
    lines += [*map(row, table.itertuples(index=False)), "\\bottomrule", "\\end{longtable}", ""]
    path.write_text("\n".join(lines), encoding="utf-8")
