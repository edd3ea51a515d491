"""Writing tables for people."""

from pathlib import Path

import pandas as pd

# A spreadsheet evaluates a cell that starts with one of these, unless the cell is a plain number.
_FORMULA = r"^(?![+-]?\d+(?:\.\d+)?$)([=+\-@\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a CSV in which text stays text: what a spreadsheet would evaluate gets a leading apostrophe."""
    safe = table.copy()
    for name, column in table.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if pd.api.types.infer_dtype(column, skipna=True) == "string":
            safe[name] = column.astype(object).str.replace(_FORMULA, r"'\1", regex=True)
    safe.to_csv(path, index=False, float_format="%.10g", lineterminator="\n")
