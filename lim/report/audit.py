"""An audit's folder: the page, and the tables and figures behind it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lim.config.audit import AuditSettings
from lim.instruments.base import model_facts
from lim.instruments.conductance.word_scores import MIN_CONVERGED
from lim.instruments.findings import Findings
from lim.registry import is_flat, load_instrument
from lim.report.page import flat, render


def write_audit(findings: Mapping[str, Findings], settings: AuditSettings, folder: Path) -> None:
    """Write `report.html`, `tables/` and `figures/`."""
    figures = {}
    for name, part in findings.items():
        tables, drawn = (folder / kind / ("" if is_flat(name) else name) for kind in ("tables", "figures"))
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
        readings={model: _reading(findings, model) for model in models},
        further={name: (load_instrument(name).__doc__ or "").strip() for name in settings.instruments},
        settings=flat(settings.resolved() | {"instruments": {n: s.resolved() for n, s in settings.added().items()}}),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _reading(findings: Mapping[str, Findings], model: str) -> str:
    """The profile that the page shows: the paper's, unless that is in doubt and more anchored windows converged."""
    tables: dict[str, Any] = {
        name: findings[name].own.get(model, {}).get("profile", ()) for name in ("profile", "anchored")
    }
    papers, anchored = (table["converged"].mean() if len(table) else -1 for table in tables.values())
    return "anchored" if papers < MIN_CONVERGED and anchored > papers else "profile"
