import gzip
import tracemalloc
import unicodedata

import openpyxl
import pandas as pd
import pytest
from psifr import fr

import lim
from lim.cli.main import main
from tests.support.events import events_of, messy_trials

ITEMS = {"w1": "NA", "w2": "null", "w3": "007", "w4": "7", "w5": "café, noir"}
EVENTS = events_of(messy_trials(30, 5)).replace({"item": ITEMS})
CSV = EVENTS.to_csv(index=False)


def xlsx(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"notes": ["collected in May"]}).to_excel(book, sheet_name="About")
        EVENTS.rename(columns=str.title).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


SAVED = {
    "tsv": lambda path: EVENTS.to_csv(path, sep="\t", index=False),
    "semicolons": lambda path: EVENTS.to_csv(path, sep=";", index=False, encoding="cp1252", lineterminator="\r\n"),
    "utf16": lambda path: EVENTS.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "bom and index": lambda path: EVENTS.to_csv(path, encoding="utf-8-sig"),
    "decomposed": lambda path: path.write_text(CSV.replace("é", unicodedata.normalize("NFD", "é"), 9)),
    "title": lambda path: path.write_text('"Experiment 1, 5" screen; "pilot\n\n' + CSV.replace("\n", "\n\n,,,,\n")),
    "spaces": lambda path: path.write_text(CSV.replace("trial_type", "Trial Type").replace(",study,", " , Study , ")),
    "shuffled": lambda path: EVENTS.sample(frac=1, random_state=1).iloc[:, ::-1].to_csv(path, index=False),
    "gzip": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "parquet": lambda path: EVENTS.astype({"position": float}).to_parquet(path),
    "xlsx": xlsx,
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_curves(way, tmp_path):
    path = tmp_path / ("events.xlsx" if way == "xlsx" else "events.dat")
    SAVED[way](path)
    assert_same_curves(lim.measure(path), lim.measure(events_of(messy_trials(30, 5))))


HEAD = "subject,list,trial_type,position,item\n1,1,study,1,a\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "1,1,study,2,a\n", "row 3 .*'a' is studied twice"),
        (HEAD + "1,1,study,1,b\n", "row 3 .*second item is studied at position 1"),
        (HEAD + "1,1,study,3,b\n", "row 3 .*position 3 is out of sequence"),
        (HEAD + "1,1,recall,1,a\n1,1,recall,1,b\n", "row 4 .*order is unknown"),
        (HEAD + "1,2,recall,1,a\n", "row 3 .*no study rows"),
        ("Title\n\n" + HEAD + "\n1,1,test,1,a\n", "row 6: trial_type 'test'"),
        (HEAD + "1,1,recall,1.5,a\n", "row 3: position '1.5'"),
        (HEAD + ",1,recall,1,a\n", "row 3: subject '' is empty"),
        ("Title\n" + HEAD + "1,1,recall,1,a,b\n", "line 4, saw 6"),
        (HEAD.replace("item", "word"), "no column named item;"),
        ("subject,list,trial_type,position,item\n", "no rows"),
        ("", "no column named subject"),
        ("PK\x03\x04 and no more", "not a readable xlsx"),
        ("PAR1 and no more", "damaged Parquet"),
    ],
)
def test_ambiguous_data_gets_one_line_with_the_row_and_no_output(text, message, tmp_path):
    (tmp_path / "events.csv").write_text(text)
    with pytest.raises(SystemExit, match=f"^lim: .*events.csv: .*{message}[^\n]*$"):
        main(["measure", str(tmp_path / "events.csv"), "--out", str(tmp_path / "out")])
    assert [path.name for path in tmp_path.iterdir()] == ["events.csv"]


def test_a_missing_file_gets_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.csv: No such file"):
        main(["measure", str(tmp_path / "absent.csv"), "--out", str(tmp_path / "out")])


def test_the_command_scores_conditions_apart_and_keeps_other_files(tmp_path):
    both = pd.concat([events_of([[1]]).assign(segment="span"), events_of([[5]]).assign(segment="=free$_{")])
    both.to_csv(tmp_path / "a$b$.csv", index=False)
    main(["measure", str(tmp_path / "a$b$.csv"), "--out", str(tmp_path)])
    recalled = pd.read_csv(tmp_path / "spc.csv").query("p > 0")
    assert dict(zip(recalled.segment, recalled.position, strict=True)) == {"span": 1, "'=free$_{": 5}
    assert {"a$b$.csv", "pfr.csv", "crp.csv", "recall_curves.png"} <= {path.name for path in tmp_path.iterdir()}


def one_list(studied, recalled, **columns):
    kinds = ["study"] * len(studied) + ["recall"] * len(recalled)
    positions = [*range(1, len(studied) + 1), *range(1, len(recalled) + 1)]
    keys = {"subject": 1, "list": 1, "trial_type": kinds, "position": positions, "item": studied + recalled}
    return pd.DataFrame({**keys, **columns})


def test_case_counts_only_where_it_tells_studied_items_apart():
    assert lim.measure(one_list(["CAT", "DOG"], ["dog"])).spc["p"].tolist() == [0, 1]
    assert lim.measure(one_list(["A", "a", "B"], ["a", "b"])).spc["p"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("other", [{"subject": 2}, {"list": 2}, {"task": "b"}], ids=str)
def test_case_counts_within_a_list_only(other):
    first = one_list(["PEAR", "LAKE"], ["lake", "pear"], task="a")
    for studied, recalled, correct in ((["Pear", "MOSS"], ["moss"], 3), (["Pear", "pear"], ["pear", "PEAR"], 3)):
        events = pd.concat([first, one_list(studied, recalled, **{"task": "a", **other})])
        assert lim.measure(events).counts["correct"].sum() == correct


def test_a_task_for_each_item_does_not_split_the_list():
    assert lim.measure(one_list(["cat", "dog"], ["dog"], task=["size", "animacy", None])).spc["p"].tolist() == [0, 1]


def test_completion_is_scored_in_place_among_the_trials_that_asked():
    events = one_list(list("ABC"), ["B", "A"], segment="completion", asked=[False, True, True, False, False])
    assert lim.measure(events).spc["p"].fillna(-1).tolist() == [-1, 1, 0]


def test_items_that_a_stray_quote_ran_together_are_refused():
    with pytest.raises(lim.LimError, match="stray quotation mark"):
        lim.measure(one_list(["cat", "dog"], ["dog\n1,1,recall,2,cat"]))


def workbook(path, **cells):
    book = openpyxl.Workbook()
    events = one_list(["cat", 7], [7.0])
    for row in [list(events), *events.to_numpy().tolist()]:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.create_sheet("Notes")["XFD60000"] = "x"
    book.save(path)
    return path


@pytest.mark.parametrize("strays", [["XFD60000"], ["XFD1", "H100000"], ["XFD3"]], ids=str)
def test_stray_cells_far_from_the_table_cost_no_memory(strays, tmp_path):
    path = workbook(tmp_path / "events.xlsx", **dict.fromkeys(strays, "x"))
    assert lim.measure(path).spc["p"].tolist() == [0, 1]
    tracemalloc.start()
    lim.measure(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"A60000": "x"}, "row 60000: trial_type ''"), ({"A3": "#N/A"}, "row 3: subject '' is empty")],
)
def test_a_mistake_in_a_workbook_is_named_by_its_row(cells, message, tmp_path):
    with pytest.raises(lim.LimError, match=message):
        lim.measure(workbook(tmp_path / "events.xlsx", **cells))


def test_a_sheet_with_too_many_cells_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lim.formats.sheets.MAX_SHEET_CELLS", 10)
    with pytest.raises(lim.LimError, match=r"exceeds the limit of .* 10 cells"):
        lim.measure(workbook(tmp_path / "events.xlsx"))


def assert_same_curves(one, other):
    for name, table in vars(one).items():
        pd.testing.assert_frame_equal(table, getattr(other, name))


@pytest.mark.parametrize("study", ["Morton2013", "peers_notask"])
def test_peoples_recall_as_psifr_merges_it_gives_psifrs_curves(study):
    """Both data sets come with psifr, and hold repeats and intrusions from earlier lists."""
    events = fr.sample_data(study)
    events = events[events["subject"].isin(events["subject"].unique()[:8])]
    merged = fr.merge_free_recall(events)
    curves = lim.measure(merged)
    assert_same_curves(curves, lim.measure(events))
    assert curves.spc["p"].tolist() == pytest.approx(fr.spc(merged).groupby("input")["recall"].mean().tolist())
    transitions = fr.lag_crp(merged).groupby("lag")[["actual", "possible"]].sum()
    assert curves.crp[["actual", "possible"]].to_numpy().tolist() == transitions.to_numpy().tolist()


@pytest.mark.parametrize(
    "save",
    [
        lambda merged, path: merged.to_csv(path),
        lambda merged, path: merged.rename(columns=str.title).to_csv(path, sep=";", na_rep="NA", index=False),
        lambda merged, path: merged.to_parquet(path),
        lambda merged, path: merged.to_excel(path, engine="openpyxl"),
    ],
    ids=["csv", "as R writes it", "parquet", "xlsx"],
)
def test_a_merged_file_gives_the_curves_of_its_events(save, tmp_path):
    events = events_of(messy_trials(30, 5), length=[7, 6, 5] * 10)  # an intrusion was on many other lists
    save(fr.merge_free_recall(events), tmp_path / "merged.xlsx")
    assert_same_curves(lim.measure(tmp_path / "merged.xlsx"), lim.measure(events))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["b", None, None], "row 1: item 'b' has neither"),
        (["b", 1, None], "row 1 .*second item is studied at position 1"),
        (["b", 2, 1], "row 1 .*order is unknown"),
        (["b", 2, "x"], "row 1: position 'x'"),
    ],
)
def test_an_ambiguous_merged_row_is_refused(row, message):
    merged = pd.DataFrame([["a", 1, 1], row], columns=["item", "input", "output"]).assign(subject=1, list=1)
    with pytest.raises(lim.LimError, match=message):
        lim.measure(merged)
