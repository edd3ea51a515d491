"""An audit's folder: the page, and the tables and figures behind it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lim.config.audit import AuditSettings
from lim.formats.tables import write_csv
from lim.instruments.conductance.figures import layer_profiles
from lim.instruments.prompted_recall import figure as prompted_recall
from lim.instruments.retrieval import figure as retrieval
from lim.instruments.sinks import figure as sinks
from lim.plots.style import house_style, save
from lim.report.page import render
from lim.studies.audit.tables import Audit, Audited, describe_inside

_RAW = ("answers", "events")


def write_audit(audit: Audit, models: Sequence[Audited], settings: AuditSettings, folder: Path) -> None:
    """Write `report.html`, `tables/` and `figures/`."""
    tables, figures = folder / "tables", folder / "figures"
    tables.mkdir()
    figures.mkdir()
    for name, table in vars(audit).items():
        if name in _RAW:
            table.to_parquet(tables / f"{name}.parquet", index=False)
        elif isinstance(table, pd.DataFrame):
            write_csv(table, tables / f"{name}.csv")
    threshold = settings.sinks.threshold
    with house_style():
        save(retrieval.draw(audit.retrieval, audit.remedies), figures, "retrieval")
        save(prompted_recall.draw(audit.spc, audit.pfr, audit.crp, audit.counts), figures, "recall")
        save(layer_profiles.draw(audit.profile), figures, "layer_profiles")
        for number, model in enumerate(models, 1):
            drawing = sinks.draw(model.sinks, model.attention, model.name, threshold, model.sink_samples)
            save(drawing, figures, f"sinks_{number}")
    page = render(
        "audit.html",
        title=f"Positional bias in {models[0].name if len(models) == 1 else f'{len(models)} models'}",
        audit=audit,
        models=models,
        inside={model.name: describe_inside(model, threshold) for model in models},
        figures=figures,
        settings=_flat(settings.resolved()),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{key}.")
        elif value not in (None, []):
            flat[prefix + key] = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    return flat
