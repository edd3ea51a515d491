"""The examples in docs/extending.md, followed as they are written."""

import re

import pandas as pd
import pytest

from tests.support.workflow import ROOT, SMOKE, snakemake


@pytest.mark.workflow
def test_a_new_task_and_its_sweep_take_one_file_each(code, tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    task, config = (re.search(rf"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "yaml"))
    (code / "lim/tasks/first_half.py").write_text(task)
    registry, line = code / "lim/registry.py", re.search(r"Add `(.*?)` to `TASKS`", page)[1]
    registry.write_text(registry.read_text().replace("TASKS = {", f"TASKS = {{{line},"))
    (tmp_path / "mine.yaml").write_text(config)
    figure = "results/smoke/figures/dial_half.csv"
    snakemake(
        tmp_path, figure, "results/smoke/tables/claims.csv", "--configfile", tmp_path / "mine.yaml", *SMOKE, tree=code
    )
    tested = pd.read_csv(tmp_path / figure).query("measure == 'accuracy' and p.notna()")
    assert set(tested["x"]) == {1, 2, 3, 4} and set(tested["value"]) == {0, 0.5}


@pytest.mark.workflow
@pytest.mark.xdist_group("smoke")
def test_a_new_figure_takes_one_file_and_one_line(code, results):
    section = (ROOT / "docs/extending.md").read_text().partition("## A figure")[2]
    (code / "lim/plots/first_recall.py").write_text(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1])
    plan, line = code / "lim/plan/memory.py", re.search(r"Add `(.*?)` under `if recall:`", section)[1]
    plan.write_text(plan.read_text().replace("    if recall:\n", f"    if recall:\n        {line}\n"))
    snakemake(results, "all", *SMOKE, tree=code)
    assert set(pd.read_csv(results / "results/smoke/figures/first_recall.csv")["x"]) == set(range(1, 9))
    assert "Where recall begins." in (results / "results/smoke/report.html").read_text()
