"""`lim.measure`: recall curves from anyone's events."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lim.api.arguments import Place
from lim.api.output import Output
from lim.errors import LimError
from lim.formats.tables import write_csv
from lim.instruments.recall.curves import curve, lag_crp, pfr, spc
from lim.instruments.recall.event_files import CONDITIONS, read_events, tidy_events
from lim.instruments.recall.events import score_events
from lim.stats.intervals import interval_method
from lim.store.paths import file_digest
from lim.tasks.trials import is_completion

MAX_CONDITIONS = 100


@dataclass(frozen=True)
class RecallCurves:
    #: The serial position curve: position, p, low, high, n.
    spc: pd.DataFrame
    #: The probability of first recall: position, p, low, high, n.
    pfr: pd.DataFrame
    #: The lag-CRP: lag, actual, possible, p, low, high.
    crp: pd.DataFrame
    #: Subjects, lists, correct recalls, repeats and intrusions, and how the intervals were made.
    counts: pd.DataFrame


def measure(events: pd.DataFrame | Place, *, out: Place | None = None) -> RecallCurves:
    """Measure recall, a model's or people's.

    Args:
        events: A table, or a CSV, TSV, Parquet or xlsx file, with the columns `subject`, `list`,
            `trial_type` (study or recall), `position` and `item`; or psifr's merged format, with `input`
            and `output`. If a column named `task`, `segment`, `decoding`, `ablation` or `remedy` has several
            values, each is measured apart and the results keep that column.
        out: A folder for `spc.csv`, `pfr.csv`, `crp.csv`, `counts.csv` and the figure `recall_curves`.
    """
    output = None if out is None else Output(out, "measure", [] if isinstance(events, pd.DataFrame) else [events])
    if isinstance(events, pd.DataFrame):
        name, contents, table = "events", None, events
    else:
        name, table = str(events), read_events(Path(events))
        contents = file_digest(Path(events))
    try:
        curves = _measure(tidy_events(table))
    except LimError as error:
        raise LimError(f"{name}: {error}") from None
    if output:
        _write(curves, output, Path(name).name, contents)
    return curves


def _measure(events: pd.DataFrame) -> RecallCurves:
    apart = [name for name in CONDITIONS if name in events and events[name].nunique() > 1]
    trial = ["subject", "list"]
    if apart and not events[events["trial_type"] == "study"].duplicated([*trial, "position"]).any():
        # No list is given twice, so a column that changes within one describes its items, not the trial.
        apart = [name for name in apart if events.groupby(trial, observed=True)[name].nunique().max() == 1]
    groups = events.groupby(apart, observed=True) if apart else [((), events)]
    if len(groups) > MAX_CONDITIONS:
        raise LimError(f"{' and '.join(apart)} make {len(groups):,} conditions; the limit is {MAX_CONDITIONS}")
    parts = []
    for values, group in groups:
        recalls, subjects = score_events(group), group["subject"].nunique()
        counts = {
            "subjects": subjects,
            "lists": len(recalls),
            "correct": recalls.recalled.sum(),
            "repeats": recalls.repeats.sum(),
            "intrusions": recalls.intrusions.sum(),
            "interval": interval_method(subjects, "subjects"),
        }
        in_order = "asked" in group and "segment" in group and is_completion(group["segment"].iloc[0])
        recalled = curve(recalls.in_place, recalls.asked, recalls.subjects) if in_order else spc(recalls)
        tables = recalled, pfr(recalls), lag_crp(recalls), pd.DataFrame([counts])
        parts.append([table.assign(**dict(zip(apart, values, strict=True))) for table in tables])
    return RecallCurves(*(pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)))


def _write(curves: RecallCurves, output: Output, name: str, contents: str | None) -> None:
    from lim.instruments.recall.figure import draw
    from lim.plots.style import house_style, save

    with output.writing({}, inputs={name: contents}) as draft, house_style():
        for table, values in vars(curves).items():
            write_csv(values, draft / f"{table}.csv")
        save(draw(**vars(curves), source=name), draft, "recall_curves")
