import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from lim.stats.intervals import Estimate
from lim.stats.verdicts import at_least, claims_table, judge
from scripts import findings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_to_headings_find_them(page):
    def headings(file):
        titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    assert [link for link in links if link[1] not in headings(page.parent / link[0] if link[0] else page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_paths_and_dotted_names_exist(page):
    text = page.read_text()
    examples = re.findall(r"As `(\S+)`:", text)  # files that the reader is told to write
    paths = re.findall(r"`((?:lim|tests|rules|scripts|workflow|benchmarks|profiles|envs|config)/[\w./-]*)`", text)
    assert [path for path in paths if path not in examples and not (ROOT / path).exists()] == []
    for name in re.findall(r"`(lim(?:\.\w+)+)", text):
        resolve_name(name)


def test_the_findings_table_is_that_of_the_committed_verdicts():
    page = findings.PAGE.read_text()
    assert findings.rewritten(page) == page
    assert len(re.findall(r"^\| [MP]\d+ \|", findings.verdict_table(findings.COMMITTED), re.MULTILINE)) == 30


def test_a_claims_row_shows_the_part_that_decides_it(tmp_path):
    def row(part, model, value):
        return judge("M7", part, "Primacy", at_least(1), Estimate(value, value - 0.1, value + 0.1), model=model)

    rows = [row("start", "rnn", 2), row("more", "rnn vs t5", 0.5), row("start", "lstm", 3)]
    for part, table in (("a", claims_table(rows)), ("b", claims_table(rows[:1]))):
        (tmp_path / part).mkdir()
        table.to_csv(tmp_path / part / "claims.csv", index=False)
    cells = findings.verdict_table(tmp_path).splitlines()[-1].strip("| ").split(" | ")
    assert [*cells[2:6], cells[-1]] == ["0.5 (more)", "0.4 to 0.6", ">= 1", "**fails**", "lstm: holds"]


def test_a_claim_on_tuning_has_each_model_from_its_own_part(tmp_path):
    for part, model, value in (("demands_a", "a", 2), ("tuned_a", "a", 0), ("tuned_b", "b", 2)):
        (tmp_path / part).mkdir()
        row = judge("L8", "gap", "Cure", at_least(1), Estimate(value, value - 0.1, value + 0.1), model=model)
        claims_table([row]).to_csv(tmp_path / part / "claims.csv", index=False)
    cells = findings.verdict_table(tmp_path).splitlines()[-1].strip("| ").split(" | ")
    assert [cells[5], cells[-1]] == ["**fails**", "b: holds"]
