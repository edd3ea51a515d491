"""Curves of trained models, as long tables: one row for a point and its interval."""

from collections.abc import Iterator

import pandas as pd

from lim.instruments.recall.curves import curve, lag_crp, pfr, spc
from lim.instruments.recall.events import Recalls
from lim.store.job import Inputs
from lim.studies.memory.runs import Run, correct, load_runs
from lim.tasks.trials import is_completion

_RUN = ["model", "task", "condition", "learned", "seeds", "trials", "list_length", "segment"]
_POINT = ["measure", "x", "p", "low", "high"]


def recall_curves(inputs: Inputs) -> pd.DataFrame:
    """Every curve of every run, segment and read-out.

    `x` is the serial position, or the lag for `crp`. The measures are `demand` (how often the
    position is asked for), `accuracy` (recall when it is), `spc`, `pfr` and `crp`. The decoding
    `exact` has only `pfr`, from the model's probabilities at the first step.
    """
    return _long([run_curves(run) for run in load_runs(inputs)], "decoding")


def run_curves(run: Run) -> pd.DataFrame:
    parts = []
    for (segment, decoding), recalls in run.recalls.items():
        about = about_run(run, recalls, segment)
        parts += [points.assign(**about, decoding=decoding) for points in _measures(recalls, segment)]
        if decoding == run.decoding and not is_completion(segment):
            exact = curve(run.first_step(segment), recalls.studied, recalls.subjects)
            parts.append(_points("pfr", exact).assign(**about, decoding="exact"))
    return _long(parts, "decoding")


def ablation_curves(inputs: Inputs) -> pd.DataFrame:
    """Accuracy by serial position, intact and under each ablation. `sinks` says whether a head passed the threshold."""
    parts = [
        _accuracy(recalls, segment).assign(**about_run(run, recalls, segment), ablation=ablation, sinks=run.has_sinks)
        for run in load_runs(inputs)
        for (segment, ablation), recalls in run.ablated.items()
    ]
    return _long(parts, "ablation", "sinks")


def _measures(recalls: Recalls, segment: str) -> Iterator[pd.DataFrame]:
    yield _points("demand", curve(recalls.asked, recalls.studied, recalls.subjects))
    yield _accuracy(recalls, segment)
    if not is_completion(segment):
        yield _points("spc", spc(recalls))
        yield _points("pfr", pfr(recalls))
        yield _points("crp", lag_crp(recalls))


def _accuracy(recalls: Recalls, segment: str) -> pd.DataFrame:
    return _points("accuracy", curve(correct(recalls, segment), recalls.asked, recalls.subjects))


def _points(measure: str, table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"position": "x", "lag": "x"}).assign(measure=measure)


def about_run(run: Run, recalls: Recalls, segment: str) -> dict[str, object]:
    seeds = len(run.folders["evaluate"])
    size = {"seeds": seeds, "trials": len(recalls) // seeds, "list_length": run.labels["list_length"]}
    return {**run.key, "learned": run.learned, **size, "segment": segment}


def _long(parts: list[pd.DataFrame], *more: str) -> pd.DataFrame:
    columns = [*_RUN, *more, *_POINT]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
