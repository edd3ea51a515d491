"""Choosing a remedy's settings."""

import pandas as pd


def search_table(answers: pd.DataFrame) -> pd.DataFrame:
    """Each remedy's candidates. The most accurate is chosen; then the likeliest answers decide, and then the order."""
    groups = answers.astype({"correct": "Float64"}).groupby(["remedy", "settings"], sort=False)
    table = groups.agg(n=("correct", "count"), accuracy=("correct", "mean"), log_p=("log_p", "mean")).reset_index()
    best = table.sort_values(["accuracy", "log_p"], ascending=False, kind="stable").drop_duplicates("remedy")
    return table.assign(accuracy=table["accuracy"].astype(float), chosen=table.index.isin(best.index))
