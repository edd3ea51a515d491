import pytest

from lim.errors import LimError
from lim.formats.yaml import read_setting, read_yaml


def read(text, folder):
    (folder / "mine.yaml").write_text(text)
    return read_yaml(folder / "mine.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: {blanks: 2}\nseeds: 1\ndata: {revealed: 3}", "'data' is given twice, on lines 1 and 3"),
        ("a:\n  - b: 1\n    'b': 2", "'b' is given twice, on lines 2 and 3"),
        ('{"seeds": [1], "seeds": [2]}', "'seeds' is given twice"),
        ("2024: a\n'2024': b", "'2024' is given twice"),
        ("7: a\n007: b", "'007' is given twice"),
        ("a: {<<: {b: 1, b: 2}}", "'b' is given twice"),
        ("a: 0x_", "not valid YAML"),
        ("a: !!bool perhaps", "not valid YAML"),
        ("[a]: 1", "not valid YAML"),
    ],
)
def test_a_mistake_gets_one_line(text, message, tmp_path):
    with pytest.raises(LimError, match=f"mine.yaml: .*{message}"):
        read(text, tmp_path)


def test_a_setting_may_not_give_a_key_twice():
    with pytest.raises(LimError, match=r"^--config: .*'steps' is given twice"):
        read_setting("training={steps: 1, steps: 2}")


def test_merged_keys_may_be_overridden(tmp_path):
    values = read("a: {deep: &b {<<: &c {x: 1, y: 1}, x: 2}}\nd: {<<: *b, y: 3}", tmp_path)
    assert values == {"a": {"deep": {"x": 2, "y": 1}}, "d": {"x": 2, "y": 3}}


@pytest.mark.parametrize("date", ["2024-13-45", "2024-01-05", "2024-01-05T10:00:00Z"])
def test_a_date_is_text(date, tmp_path):
    assert read(f"note: {date}", tmp_path) == read_setting(f"note={date}") == {"note": date}
