"""An audit's folder: the page, and the tables and figures behind it."""

from collections.abc import Mapping
from pathlib import Path

from lim.config.audit import AuditSettings
from lim.instruments.base import model_facts
from lim.instruments.findings import Findings
from lim.registry import ALWAYS_AUDITED, load_instrument
from lim.report.page import flat, render


def write_audit(findings: Mapping[str, Findings], settings: AuditSettings, folder: Path) -> None:
    """Write `report.html`, `tables/` and `figures/`. A further instrument has a folder in each of those."""
    figures = {}
    for name, part in findings.items():
        tables, drawn = (folder / kind / ("" if name in ALWAYS_AUDITED else name) for kind in ("tables", "figures"))
        for made in (tables, drawn):
            made.mkdir(parents=True, exist_ok=True)
        part.write(part.tables, tables)
        figures[name] = part.draw(drawn)
    models = {run.model: model_facts(run) for run in findings["retrieval"].all_runs}
    page = render(
        "audit.html",
        title=f"Positional bias in {next(iter(models)) if len(models) == 1 else f'{len(models)} models'}",
        findings=findings,
        figures=figures,
        models=models,
        further={name: (load_instrument(name).__doc__ or "").strip() for name in settings.instruments},
        settings=flat(settings.resolved() | {"instruments": {n: s.resolved() for n, s in settings.added().items()}}),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
