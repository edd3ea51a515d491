import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lim.errors import LimError
from lim.formats.text import read_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16"]
WESTERN = [
    "",
    "a",
    "é",
    "café",
    "Die Größe der Äpfel überrascht mich, sagte der Bäcker.",
    "L’élève a déjà fermé la fenêtre de sa chambre, où il fait très froid.",
    "„Wie groß“, fragte er. «\xa0Un café\xa0», dit-elle.",
    "été\nmaçã\nîle",
    "subject;list;item\n1;1;Käse\n1;1;año\n",
    'note: "5 µm – naïve"\nseeds: [1, 2]\n',
    '{"text": "It’s a “fine” day…"}\n',
]
#: The library finds several of these tidier when they are misread as Windows-1252.
ANY = [
    "naïve €9 CamelCase £5",
    "猫\nCamelCase\nЖ\nCamelCase",
    "# coding: cp1252\ncafé",
    "f = (x) => {x[0] ±= y²;} // a→b ≤ c × d",
    "╔══╗\n║ab║\n╚══╝",
    "東京 大阪",
    "🙂",
    "°",
]


def read(data, folder):
    (folder / "text").write_bytes(data)
    return read_text(folder / "text", limit_mb=20)


@pytest.mark.parametrize("text", WESTERN + ANY)
def test_ordinary_text_is_read_exactly(text, tmp_path):
    for encoding in UNICODE + ["cp1252"] * (text in WESTERN):
        assert read(text.encode(encoding), tmp_path) == text


@settings(max_examples=300)
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")) | st.text("aB £€×éЖ→\n"))
def test_valid_unicode_is_never_refused_or_misread(text, tmp_path_factory):
    for encoding in UNICODE:
        assert read(text.encode(encoding), tmp_path_factory.getbasetemp()) == unicodedata.normalize("NFC", text)


def test_the_projects_own_pages_are_read_exactly():
    for page in (Path(__file__).parents[2] / "docs").glob("*.md"):
        assert read_text(page, limit_mb=1) == page.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_the_only_accent_may_come_late_in_a_big_file(encoding, tmp_path):
    text = "one more plain line\n" * 520_000 + "café"
    (tmp_path / "text").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "text", limit_mb=50).rpartition("\n")[2] == "café"


@pytest.mark.parametrize(
    "data",
    [
        "Утром над рекой стоял густой туман.".encode("cp1251"),
        "Το πρωί είχε πυκνή ομίχλη.".encode("cp1253"),
        "今天早上河上有浓雾".encode("gbk"),
        "Die Größe der Äpfel überrascht mich. ".encode() * 9 + b"\xe9",
        b"one more plain line\n" * 999 + "it’s".encode() + b" caf\xe9",
        b"1,1,study,1,plain\n" * 999 + "1,1,study,2,café\n".encode() + b"1,1,recall,1,caf\xe9",
        "plain words".encode("utf-16-le"),
        "plain words".encode("utf-16")[:-1],
        bytes(range(256)),
    ],
    ids=[
        "russian",
        "greek",
        "chinese",
        "one bad byte",
        "one apostrophe",
        "two encodings",
        "no mark",
        "cut short",
        "binary",
    ],
)
def test_other_encodings_are_refused(data, tmp_path):
    with pytest.raises(LimError, match="save it as UTF-8"):
        read(data, tmp_path)
