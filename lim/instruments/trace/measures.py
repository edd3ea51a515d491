"""From the conductance of single prompts to shares. Prompts are summed before anything is divided.

A prompt whose answer has almost no effect would otherwise give shares of any size.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lim.instruments.trace import REGIONS
from lim.stats.block_bootstrap import ratio
from lim.stats.intervals import ratio_interval, t_interval

CURVE, PROMPT = ["task", "context_length", "items"], ["position", "trial"]
#: The answer is at its place while it has the first of these shares there, and has left at the second.
STAYS, LEFT = 0.9, 0.1
#: So many heads count as those that carry it.
CARRIERS = 3


@dataclass(frozen=True)
class Curve:
    """The stored rows of one task at one length. Prompts that gave no finite numbers are in `traces` alone."""

    traces: pd.DataFrame
    regions: pd.DataFrame
    heads: pd.DataFrame
    patching: pd.DataFrame

    @cached_property
    def moving(self) -> range:
        return moving_layers(_shares(self.regions))

    def by_position(self) -> pd.DataFrame:
        return pd.concat(_shares(own).assign(position=place) for place, own in self.regions.groupby("position"))

    def by_outcome(self) -> pd.DataFrame:
        groups = [("all", self.regions), *self.regions[self.regions["outcome"] != "cut"].groupby("outcome")]
        return pd.concat(_shares(own).assign(outcome=outcome) for outcome, own in groups)

    def by_head(self) -> pd.DataFrame:
        """The share of the answer's effect that passes through each head, at the question and the last token."""
        heads = self.heads.groupby(["layer", "head"])
        whole = self.regions.loc[self.regions["layer"] == 1, "conductance"].sum()
        table = pd.DataFrame({"share": heads["conductance"].sum() / whole, "attention": heads["attention"].mean()})
        for outcome in ("correct", "wrong"):
            own = self.heads[self.heads["outcome"] == outcome]
            table[f"attention_{outcome}"] = own.groupby(["layer", "head"])["attention"].mean()
        table = table.reset_index()
        carriers = table.loc[table["layer"].isin(self.moving), "share"].nlargest(CARRIERS)
        return table.assign(carrier=table.index.isin(carriers.index))

    @cached_property
    def prompts(self) -> pd.DataFrame:
        """`traces`, with the mean attention of all heads in the layers that move the answer, and of its carriers."""
        carriers = self.by_head().query("carrier")[["layer", "head"]]
        chosen = {
            "attention": self.heads[self.heads["layer"].isin(self.moving)],
            "carriers_attention": self.heads.merge(carriers),
        }
        prompts = self.traces.set_index(PROMPT)
        means = {name: own.groupby(PROMPT)["attention"].mean().astype(float) for name, own in chosen.items()}
        return prompts.assign(**means).reset_index()

    def effects(self) -> pd.DataFrame:
        rows = []
        for position, own in self.prompts.groupby("position"):
            row = {"position": position, "n": len(own), "accuracy": (own["outcome"] == "correct").mean()}
            row["converged"] = own["converged"].mean()
            for name in ("delta", "attention"):
                found = t_interval(own[name].dropna() if own[name].count() else own[name])
                row |= dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))
            rows.append(row)
        return pd.DataFrame(rows)

    def beside_patching(self) -> pd.DataFrame:
        """`gap` is taken prompt by prompt, so that differences of opposite sign do not cancel."""
        both = self.patching.merge(self.regions[self.regions["region"] == "answer"], on=[*PROMPT, "layer"])
        both = both.merge(self.traces[[*PROMPT, "delta"]], on=PROMPT)
        both = both.assign(gap=(both["conductance"] - both["effect"]).abs(), size=both["delta"].abs(), n=1)
        sums = both.groupby("layer")[["conductance", "effect", "delta", "gap", "size", "n"]].sum()
        shares = {"share": sums["conductance"] / sums["delta"], "patching": sums["effect"] / sums["delta"]}
        return pd.DataFrame(shares | {"gap": sums["gap"] / sums["size"], "n": sums["n"]}).reset_index()


def curves(stored: dict[str, pd.DataFrame]) -> Iterator[tuple[dict[str, object], Curve]]:
    for labels, traces in stored["traces"].groupby(CURVE, sort=False):
        finite = traces.loc[traces["completeness_error"].notna(), [*CURVE, *PROMPT, "outcome"]]
        own = [stored[name].merge(finite).drop(columns=CURVE) for name in ("regions", "heads", "patching")]
        if len(finite):
            yield dict(zip(CURVE, labels, strict=True)), Curve(traces.drop(columns=CURVE), *own)


def moving_layers(shares: pd.DataFrame) -> range:
    """Those in which the answer's share at its own place falls from 0.9 to 0.1."""
    own = shares[shares["region"] == "answer"].set_index("layer")["share"]
    last = min(own.index[own <= LEFT], default=own.index.max())
    return range(1 + max(own.index[(own >= STAYS) & (own.index < last)], default=0), last + 1)


def _shares(regions: pd.DataFrame) -> pd.DataFrame:
    """The prompts of a trial share their items, so trials are what an interval treats as independent."""
    sums = regions.pivot_table("conductance", ["trial", "layer"], "region", "sum")[list(REGIONS)]
    layers = sums.index.unique("layer")
    parts = sums.to_numpy().reshape(-1, len(layers), len(REGIONS))
    wholes = np.broadcast_to(parts.sum(2, keepdims=True), parts.shape)
    low, high = ratio_interval(parts, wholes)
    columns = {"share": ratio(parts.sum(0), wholes.sum(0)), "low": low, "high": high}
    index = pd.MultiIndex.from_product([layers, REGIONS], names=["layer", "region"])
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index).reset_index()
    return table.assign(n=len(regions) // len(table))
