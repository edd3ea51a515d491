"""A table of alphas in plain words."""

import pandas as pd


def describe_sinks(sinks: pd.DataFrame, threshold: float) -> str:
    """How many heads pass the threshold, and the measure of Gu et al. (2024)."""
    passed = sinks[sinks["alpha"] > threshold]
    if len(passed):
        where = f"in {passed['layer'].nunique()} of {sinks['layer'].nunique()} layers"
        found = f"Attention sinks (alpha above {threshold:g}): {len(passed)} of {len(sinks)} heads, {where}."
    else:
        found = f"No head is an attention sink at {threshold:g}; the highest alpha is {sinks['alpha'].max():.2f}."
    return f"{found} Of all heads and samples, {sinks['share_above'].mean():.0%} give the first token more than 0.3."
