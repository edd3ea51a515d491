"""A command's `--out` never costs the user a file."""

import pytest

from lim.cli.main import main

EVENTS = "subject,list,trial_type,position,item\n1,1,study,1,oak\n1,1,study,2,elm\n1,1,recall,1,elm\n"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused(command, message, folder):
    before = contents(folder)
    with pytest.raises(SystemExit, match=message) as stopped:
        main(command.split())
    assert "\n" not in str(stopped.value)
    assert contents(folder) == before


@pytest.mark.parametrize("out", ["in", "link"])
def test_an_input_is_not_overwritten(tmp_path, monkeypatch, out):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "in" / "counts.csv").write_text(EVENTS)
    assert_refused(f"measure in/counts.csv --out {out}", f"{out}/counts.csv: is the input", tmp_path)


def test_results_may_lie_beside_their_input_and_be_made_again(tmp_path):
    (events := tmp_path / "events.csv").write_text(EVENTS)
    for _ in range(2):
        main(["measure", str(events), "--out", str(tmp_path)])
    assert events.read_text() == EVENTS
    assert (tmp_path / "counts.csv").is_file()


def test_another_commands_results_are_not_overwritten(toy_folder, story, tmp_path):
    out = tmp_path / "out"
    main(f"retrieve {toy_folder} --out {out} --tasks key_value --items 3 --trials 2 --max-new-tokens 2".split())
    assert_refused(f"sinks {toy_folder} {story} --length 8 --out {out}", "holds results of lim retrieve", tmp_path)
