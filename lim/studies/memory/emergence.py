"""A run's snapshots, measured as finished models are."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lim.instruments.recall.curves import curve
from lim.stats.intervals import Uncertainty
from lim.store.job import Inputs
from lim.studies.memory.curves import about_run
from lim.studies.memory.dials import summaries
from lim.studies.memory.effects import regions
from lim.studies.memory.runs import Run, load_runs


def emergence_table(inputs: Inputs) -> pd.DataFrame:
    """The summaries at every `step`, and each `layer`'s `share` by position, `layer_primacy` and `layer_recency`.

    `learned` is about the finished model.
    """
    tables = []
    for run in load_runs(inputs):
        folders = run.folders["emergence"]
        steps = sorted(int(path.name) for path in next(iter(folders.values())).iterdir() if path.is_dir())
        snapshots = {step: _snapshot(run, step) for step in steps}
        for step, snapshot in snapshots.items():
            table = pd.concat([summaries(snapshot), *_profiles(snapshot)], ignore_index=True)
            tables.append(table.assign(step=step, learned=snapshots[steps[-1]].learned))
    return pd.concat(tables, ignore_index=True)


def _snapshot(run: Run, step: int) -> Run:
    folders = {seed: folder / str(step) for seed, folder in run.folders["emergence"].items()}
    marks = {"evaluate": "events.parquet", "sinks": "sinks.csv", "conductance": "conductance.parquet"}
    one = next(iter(folders.values()))
    return Run(run.labels, {stage: folders for stage, file in marks.items() if (one / file).exists()})


def _profiles(run: Run) -> Iterator[pd.DataFrame]:
    """Shares of `absolute` conductance among the list's items. The last layer has none there, by construction."""
    if "conductance" not in run.folders:
        return
    tokens, windows = (run.read("conductance", f"{name}.parquet") for name in ("conductance", "windows"))
    items = tokens[(tokens["position"] > 0) & (tokens["layer"] < tokens["layer"].max())]
    start, _, end = regions(1, run.labels["list_length"])
    for (segment, layer), rows in items.groupby(["text", "layer"], sort=False):
        scores = rows.pivot(index=["subject", "window"], columns="position", values="absolute")
        shares = scores.div(scores.sum(axis="columns"), axis="index").to_numpy()
        seeds = scores.index.get_level_values("subject").to_numpy()
        converged = windows.loc[windows["text"] == segment, "converged"]
        about = about_run(run, run.recalls[segment, run.decoding], segment)
        about |= {"decoding": "greedy", "layer": layer, "profiled": len(converged), "converged": converged.mean()}
        points = curve(shares, np.ones(shares.shape), seeds).drop(columns="n").rename(columns={"position": "x"})
        yield points.assign(**about, measure="share")
        lists = Uncertainty(seeds)
        for name, region in (("layer_primacy", start), ("layer_recency", end)):
            estimate = lists.estimate(lists.means(shares[:, region].mean(axis=1) * shares.shape[1]))
            yield pd.DataFrame([estimate], columns=["p", "low", "high"]).assign(**about, measure=name)
