"""A run's snapshots, measured as finished models are."""

from collections.abc import Iterator

import pandas as pd

from lim.stats.intervals import t_interval
from lim.stats.regions import regions
from lim.store.job import Inputs
from lim.studies.memory.curves import about_run
from lim.studies.memory.dials import summaries
from lim.studies.memory.runs import Run, load_runs


def emergence_table(inputs: Inputs) -> pd.DataFrame:
    """The summaries at every `step`, and each `layer`'s `share` by position, `layer_primacy` and `layer_recency`.

    `learned` is about the finished model, and `learned_by_then` about the snapshot.
    """
    tables = []
    for run in load_runs(inputs):
        folders = run.folders["emergence"]
        steps = sorted(int(path.name) for path in next(iter(folders.values())).iterdir() if path.is_dir())
        snapshots = {step: _snapshot(run, step) for step in steps}
        for step, snapshot in snapshots.items():
            table = pd.concat([summaries(snapshot), *_profiles(snapshot)], ignore_index=True)
            tables.append(
                table.assign(step=step, learned=snapshots[steps[-1]].learned, learned_by_then=snapshot.learned)
            )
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
        shares = scores.div(scores.sum(axis="columns"), axis="index")
        seeds = shares.groupby("subject").mean()
        units = (seeds if len(seeds) > 1 else shares).to_numpy()
        converged = windows.loc[windows["text"] == segment, "converged"]
        about = about_run(run, run.recalls[segment, run.decoding], segment)
        about |= {"decoding": "greedy", "layer": layer, "profiled": len(converged), "converged": converged.mean()}
        points = pd.DataFrame(map(t_interval, units.T), columns=["p", "low", "high"]).clip(0, 1)
        yield points.assign(x=shares.columns, **about, measure="share")
        for name, region in (("layer_primacy", start), ("layer_recency", end)):
            estimate = t_interval(units[:, region].mean(axis=1) * units.shape[1])
            yield pd.DataFrame([estimate], columns=["p", "low", "high"]).assign(**about, measure=name)
